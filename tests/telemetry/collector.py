"""Real OTLP receivers on loopback, over gRPC and HTTP, that demand a client certificate."""

import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import trustme
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as stubs

OTLP = "OTEL_EXPORTER_OTLP_"
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
FIVE = {
    "proposal drafted",
    "peer critique and revision",
    "validator verdict",
    "proposal scored",
    "deliberation completed",
}


def _value(value):
    kind = value.WhichOneof("value")
    return (
        list(map(_value, value.array_value.values))
        if kind == "array_value"
        else getattr(value, kind)
    )


def _attributes(message):
    return {pair.key: _value(pair.value) for pair in message.attributes}


class Span:
    def __init__(self, wire, resource):
        self.wire, self.name, self.resource = wire, wire.name, _attributes(resource)
        self.trace, self.id = wire.trace_id.hex(), wire.span_id.hex()
        self.parent = wire.parent_span_id.hex()
        self.attributes = _attributes(wire)
        self.events = [(event.name, _attributes(event)) for event in wire.events]
        self.links = [(link.trace_id.hex(), link.span_id.hex()) for link in wire.links]
        self.failed = wire.status.code == wire.status.STATUS_CODE_ERROR

    def __getitem__(self, name):
        return self.attributes[name]

    def told(self, name):
        return [attributes for event, attributes in self.events if event == name]


@dataclass
class Collector:
    env: dict = field(default_factory=dict)
    """The variables that make Concilio send here."""
    spans: list = field(default_factory=list)
    clients: set = field(default_factory=set)
    headers: dict = field(default_factory=dict)
    received: bytearray = field(default_factory=bytearray)
    answering: threading.Event = field(default_factory=threading.Event)
    """Clear it, and requests hang."""

    def take(self, request, client, headers):
        self.answering.wait()
        self.clients.add(client)
        self.headers |= {name.lower(): value for name, value in headers}
        self.received += request.SerializeToString()
        self.spans += [
            Span(span, batch.resource)
            for batch in request.resource_spans
            for scope in batch.scope_spans
            for span in scope.spans
        ]

    def clear(self):
        self.spans, self.received = [], bytearray()

    def named(self, name):
        spans = [span for span in self.spans if span.name.split()[0] == name]
        return sorted(spans, key=lambda span: span.wire.start_time_unix_nano)

    def told(self, name):
        return [event for span in self.named("deliberate") for event in span.told(name)]


class Certificates:
    def __init__(self, folder):
        self.authority = trustme.CA()
        self.server = self.authority.issue_cert("127.0.0.1")
        self.env = {
            OTLP + name: str(folder / f"{name}.pem")
            for name in ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")
        }
        self.authority.cert_pem.write_to_path(self.env[OTLP + "CERTIFICATE"])
        self.issue("concilio")

    def issue(self, name):
        client = self.authority.issue_cert(f"{name}.test", common_name=name)
        client.cert_chain_pems[0].write_to_path(self.env[OTLP + "CLIENT_CERTIFICATE"])
        client.private_key_pem.write_to_path(self.env[OTLP + "CLIENT_KEY"])


@contextmanager
def _over_grpc(collector, certificates):
    class Service(stubs.TraceServiceServicer):
        def Export(self, request, context):
            [client] = context.auth_context()["x509_common_name"]
            collector.take(request, client.decode(), context.invocation_metadata())
            return service.ExportTraceServiceResponse()

    own = certificates.server
    credentials = grpc.ssl_server_credentials(
        [(own.private_key_pem.bytes(), own.cert_chain_pems[0].bytes())],
        root_certificates=certificates.authority.cert_pem.bytes(),
        require_client_auth=True,
    )
    server = grpc.server(ThreadPoolExecutor(2))
    stubs.add_TraceServiceServicer_to_server(Service(), server)
    port = server.add_secure_port("127.0.0.1:0", credentials)
    server.start()
    try:
        yield port
    finally:
        server.stop(0).wait()


@contextmanager
def _over_http(collector, certificates):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.path == "/v1/traces":
                subject = dict(part for [part] in self.connection.getpeercert()["subject"])
                request = service.ExportTraceServiceRequest.FromString(body)
                collector.take(request, subject["commonName"], self.headers.items())
            self.send_response(200 if self.path == "/v1/traces" else 404)
            self.end_headers()

        def log_message(self, *_):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED
    certificates.server.configure_cert(context)
    certificates.authority.configure_trust(context)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.handle_error = lambda *_: None  # A client that gave up waiting.
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def receiving(certificates, protocol="grpc"):
    collector = Collector()
    collector.answering.set()
    with (_over_grpc if protocol == "grpc" else _over_http)(collector, certificates) as port:
        address = {OTLP + "ENDPOINT": f"https://127.0.0.1:{port}", OTLP + "PROTOCOL": protocol}
        collector.env = certificates.env | address
        try:
            yield collector
        finally:
            collector.answering.set()


def assert_one_whole_tree(collector, record):
    """One trace with one root, no orphan, no span twice, and a span for each call."""
    spans, by_id = collector.spans, {span.id: span for span in collector.spans}
    assert {span.trace for span in spans} == {record["id"]}
    assert len(by_id) == len(spans)
    assert [span.name for span in spans if not span.parent] == ["run_ceremony"]
    assert all(span.parent in by_id for span in spans if span.parent)
    assert all(s.wire.end_time_unix_nano >= s.wire.start_time_unix_nano for s in spans)
    assert not any(span.wire.dropped_events_count for span in spans)
    calls = collector.named("chat")
    assert sorted(s["concilio.call"] for s in calls) == sorted(c["key"] for c in record["calls"])
    for call in calls:
        step = by_id[call.parent].attributes.get("concilio.step", "")
        assert step == call["concilio.call"].split("/")[0]


def assert_each_fact_is_told_once(collector, record):
    for step in record["steps"]:
        place = (step["id"], step["visit"])
        spans = [
            span
            for span in collector.named("deliberate")
            if (span["concilio.step"], span["concilio.visit"]) == place
        ]

        def told(name, *fields, spans=spans):
            return sorted(tuple(e[f] for f in fields) for span in spans for e in span.told(name))

        proposals = step["proposals"]
        assert told("proposal drafted", "proposal_id", "author", "content_len") == sorted(
            (p["id"], p["author"], len(p["versions"][0])) for p in proposals
        )
        assert told("peer critique and revision", "target_proposal", "round", "reviewer") == sorted(
            (p["id"], c["round"], c["by"]) for p in proposals for c in p["critiques"]
        )
        assert told("validator verdict", "proposal_id", "validator", "passed") == sorted(
            (p["id"], v["validator"], v["passed"]) for p in proposals for v in p["verdicts"]
        )
        assert told("proposal scored", "proposal_id", "score") == sorted(
            (p["id"], p["score"]) for p in proposals if p["score"] is not None
        )
        assert told("deliberation completed", "specialty", "winner_id", "outcome") == [
            (step["specialty"], step["winner"], step["outcome"])
        ]
