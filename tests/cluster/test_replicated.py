from contextlib import ExitStack, suppress

from nats.errors import Error

from tests.support.cluster import working
from tests.support.nats import nats_server
from tests.support.servers import eventually, free_port
from tests.support.workloads import one_step


def test_runs_go_on_when_one_of_three_nats_servers_dies(monkeypatch, store_only, reaches):
    ports = [free_port() for _ in range(3)]
    routes = ", ".join(f'"nats://127.0.0.1:{port}"' for port in ports)
    with ExitStack() as stack:
        servers = {
            f"n{port}": stack.enter_context(
                nats_server(
                    f"server_name: n{port}\n"
                    f"cluster {{ name: test, listen: 127.0.0.1:{port}, routes: [{routes}] }}"
                )
            )
            for port in ports
        }

        def answer(server, work):
            with suppress(Error):
                return server.ask(work)

        for server in servers.values():
            eventually(lambda s=server: answer(s, lambda jetstream: jetstream.account_info()))
        monkeypatch.setenv("CONCILIO_NATS_URL", ",".join(s.url for s in servers.values()))
        monkeypatch.setenv("CONCILIO_NATS_REPLICAS", "3")
        monkeypatch.setenv("CONCILIO_NATS_ACK_WAIT", "2")
        stack.enter_context(working()).started()
        reaches(store_only(one_step(), model="noop"), "completed")
        queue = server.ask(lambda jetstream: jetstream.stream_info("CONCILIO_WORK"))
        assert queue.config.num_replicas == 3

        servers.pop(queue.cluster.leader).stop()

        reaches(store_only(one_step(), model="noop"), "completed")
        survivor = next(iter(servers.values()))

        def published():
            events = answer(survivor, lambda jetstream: jetstream.stream_info("CONCILIO_EVENTS"))
            return events and events.state.messages == 6

        eventually(published)
