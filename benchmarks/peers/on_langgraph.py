"""LangGraph on SQLite. Its functional API has no barrier between steps, unlike its graphs."""

from contextlib import asynccontextmanager
from uuid import uuid4

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint, task
from openai import DefaultAioHttpClient

from benchmarks.peers.workload import ceremony


@asynccontextmanager
async def runner(url, folder):
    async with (
        DefaultAioHttpClient() as http,
        AsyncSqliteSaver.from_conn_string(str(folder / "checkpoints.db")) as saver,
    ):
        model = ChatOpenAI(
            model="sim", base_url=f"{url}/v1", api_key="none", http_async_client=http
        )

        @task
        async def ask(prompt, response_format):
            # In `extra_body` the format skips the SDK's slower parsing path.
            extra = {"response_format": response_format} if response_format else None
            return (await model.ainvoke(prompt, extra_body=extra)).content

        @entrypoint(checkpointer=saver)
        async def drone(_input):
            return await ceremony(ask)

        yield lambda: drone.ainvoke("go", {"configurable": {"thread_id": uuid4().hex}})
