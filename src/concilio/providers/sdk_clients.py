"""Each maker's client for `SdkModel`. Its library finds the credentials, and signs the requests."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import httpx2
lazy import boto3
lazy import botocore
lazy import google.auth
lazy from botocore.config import Config
lazy from botocore.exceptions import BotoCoreError
lazy from google.auth.exceptions import GoogleAuthError
lazy from google.oauth2.credentials import Credentials
lazy from openai import AsyncOpenAI
lazy from pydantic_ai.models.bedrock import BedrockConverseModel
lazy from pydantic_ai.models.google import GoogleModel
lazy from pydantic_ai.models.openai import OpenAIResponsesModel
lazy from pydantic_ai.providers.bedrock import BedrockProvider
lazy from pydantic_ai.providers.google import GoogleProvider
lazy from pydantic_ai.providers.google_cloud import GoogleCloudProvider
lazy from pydantic_ai.providers.openai import OpenAIProvider

from concilio.providers.credentials import Key
from concilio.providers.faults import SettingNames
from concilio.proxies import proxy_for
from concilio.threads import in_a_thread

if TYPE_CHECKING:
    from pydantic_ai.models import Model

CONNECT_TIMEOUT = 15


class SdkClient(ABC):
    service: ClassVar[str]
    """Its usual address, or one on the same domain."""
    faults: tuple[type[Exception], ...] = ()
    """What its library raises when it finds no credentials."""

    def __init__(
        self,
        url: str | None,
        key: Key,
        *,
        headers: Mapping[str, str],
        names: SettingNames,
        environment: Mapping[str, str],
        timeout: float,
    ) -> None:
        self.url, self.key, self.headers, self.names = url, key, headers, names
        self.place = (url or self.service).partition("?")[0]
        self._environment, self._timeout = environment, timeout
        self._models: dict[str, tuple[str | None, Model]] = {}
        self._http: httpx2.AsyncClient | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return {"max_retries": 0}

    @abstractmethod
    def _connect(self, name: str, key: str | None) -> Model: ...

    async def model(self, name: str, key: str | None) -> Model:
        """Made in a thread, as finding credentials may block, and again for each new key."""
        if name not in self._models or self._models[name][0] != key:
            self._models[name] = key, await in_a_thread(lambda: self._connect(name, key))
        return self._models[name][1]

    @property
    def http(self) -> httpx2.AsyncClient:
        self._http = self._http or httpx2.AsyncClient(
            transport=httpx2.AsyncHTTPTransport(
                proxy=proxy_for(self.place, secret=True), limits=httpx2.Limits(max_connections=None)
            ),
            timeout=httpx2.Timeout(self._timeout, connect=CONNECT_TIMEOUT),
            trust_env=False,
        )
        return self._http

    async def close(self) -> None:
        if self._http:
            await self._http.aclose()


class Responses(SdkClient):
    service = "https://api.openai.com"

    @property
    def settings(self) -> dict[str, Any]:
        private = {"openai_store": False, "openai_truncation": "disabled"}
        return super().settings | private

    def _connect(self, name: str, key: str | None) -> Model:
        # Without a key of its own the SDK would send the one in OPENAI_API_KEY.
        client = AsyncOpenAI(base_url=self.url, api_key=key or "none", http_client=self.http)
        return OpenAIResponsesModel(name, provider=OpenAIProvider(openai_client=client))


class Gemini(SdkClient):
    service = "https://generativelanguage.googleapis.com"

    def _connect(self, name: str, key: str | None) -> Model:
        provider = GoogleProvider(api_key=key or "none", base_url=self.url, http_client=self.http)
        return GoogleModel(name, provider=provider)


class Vertex(SdkClient):
    service = "https://aiplatform.googleapis.com"

    def _connect(self, name: str, key: str | None) -> Model:
        self.faults = (GoogleAuthError,)
        scopes = ["https://www.googleapis.com/auth/cloud-platform"]
        credentials, project = (Credentials(key), None) if key else google.auth.default(scopes)  # type: ignore[no-untyped-call]
        provider = GoogleCloudProvider(
            credentials=credentials,
            project=self._environment.get("GOOGLE_CLOUD_PROJECT", project),
            location=self._environment.get("GOOGLE_CLOUD_LOCATION", "global"),
            base_url=self.url,
            http_client=self.http,
        )
        return GoogleModel(name, provider=provider)


class Bedrock(SdkClient):
    service = "https://bedrock-runtime.amazonaws.com"

    @property
    def settings(self) -> dict[str, Any]:
        return {}

    def _connect(self, name: str, key: str | None) -> Model:
        self.faults, variable = (BotoCoreError,), self._environment.get
        session = boto3.Session(
            variable("AWS_ACCESS_KEY_ID"),
            variable("AWS_SECRET_ACCESS_KEY"),
            variable("AWS_SESSION_TOKEN"),
            variable("AWS_REGION") or variable("AWS_DEFAULT_REGION"),
            profile_name=variable("AWS_PROFILE"),
        )
        usual = f"https://bedrock-runtime.{session.region_name}.amazonaws.com"
        proxy = proxy_for(self.url or usual, secret=True)
        config = Config(
            retries={"total_max_attempts": 1},
            connect_timeout=CONNECT_TIMEOUT,
            read_timeout=self._timeout,
            max_pool_connections=128,
            proxies={"https": proxy} if proxy else {},
            signature_version=botocore.UNSIGNED if key else None,
        )
        client = session.client("bedrock-runtime", endpoint_url=self.url, config=config)
        if key:
            self.headers = {**self.headers, "Authorization": f"Bearer {key}"}
        return BedrockConverseModel(name, provider=BedrockProvider(bedrock_client=client))
