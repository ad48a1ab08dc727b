"""Starting, reading and acting on runs over HTTP."""

import base64
import hashlib
import io
import json
from concurrent.futures import ThreadPoolExecutor

import docx
import pytest

from tests.support.command import concilio
from tests.support.serving import messages, refusal
from tests.support.workloads import gated, one_step

COUNCIL = one_step(num_agents=3)


def test_a_definition_is_accepted_at_once_and_runs_to_a_record(server):
    response = server.http.post("/v1/runs", json={"ceremony": COUNCIL, "sources": {"a": "Cold."}})

    run = response.json()["id"]
    assert (response.status_code, response.headers["location"]) == (202, f"/v1/runs/{run}")
    record = server.settled(run)
    assert record["status"] == "completed" and record["text"] == record["steps"][0]["text"]
    assert record["requested_by"] == {"name": "ana", "roles": [], "authenticated": True}
    assert server.record(run[:10])["id"] == run


def test_json_sent_as_a_form_is_refused_with_the_header_to_send(server):
    form = {"content-type": "application/x-www-form-urlencoded"}
    response = server.http.post("/v1/deliberations", content='{"question": "Why?"}', headers=form)

    assert response.status_code == 422 and "application/json" in response.json()["fix"]


def test_a_ceremony_may_be_named_or_given_as_yaml(server):
    named = server.start(
        "research", inputs={"question": "Why?"}, sources={"a": "So."}, model="noop"
    )
    written = server.start("name: mine\nsteps: [{id: a, config: {prompt: Which?}}]")

    assert [server.settled(run)["ceremony"] for run in (named, written)] == ["research", "mine"]


def test_a_deliberation_needs_only_a_question(server):
    body = {"question": "Shard it?", "seats": 2, "rounds": 0, "criteria": ["It is cheap."]}
    record = server.settled(server.http.post("/v1/deliberations", json=body).json()["id"])

    [step] = record["steps"]
    assert (step["task"], len(step["proposals"]), record["usage"]["calls"]) == ("Shard it?", 2, 5)
    assert any("It is cheap." in text for text in record["texts"])


def test_a_source_may_be_a_word_file(server):
    document, saved = docx.Document(), io.BytesIO()
    document.add_paragraph("The offer is $9.")
    document.save(saved)
    file = {"filename": "offer.docx", "base64": base64.b64encode(saved.getvalue()).decode()}

    [source] = server.record(server.start(one_step(), sources={"offer": file}))["sources"]

    assert source["text"] == "The offer is $9."
    assert source["sha256"] == hashlib.sha256(saved.getvalue()).hexdigest()


def test_requests_with_one_key_start_one_run_even_at_once(team):
    def post(who="ana", ceremony=COUNCIL):
        headers = {"Idempotency-Key": "order-17"}
        return team[who].post("/v1/runs", json={"ceremony": ceremony}, headers=headers)

    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda _: post(), range(8)))

    [run] = {response.json()["id"] for response in responses}
    assert sum("idempotent-replayed" not in response.headers for response in responses) == 1
    assert team.server.settled(run)["usage"]["calls"] == 21
    assert post().json()["id"] == run
    assert post("bo").json()["id"] != run
    refusal(post(ceremony=one_step(num_agents=2)), 422, "key_reused")


def test_pages_hold_each_run_once_while_more_arrive(server):
    def start():
        return server.start(one_step(prompt="Find the quokka.") | {"name": "paged"})

    runs, seen, query = [start() for _ in range(5)], [], {"q": "QUOKKA", "limit": 2}
    while True:
        page = server.http.get("/v1/runs", params=query).json()
        seen += [run["id"] for run in page["runs"]]
        if not page["next"]:
            break
        query["before"] = page["next"]
        start()

    assert seen == runs[::-1]
    assert not server.http.get("/v1/runs?ceremony=paged&since=2999-01-01").json()["runs"]


def test_events_follow_a_run_and_go_on_from_the_last_id(server):
    run = server.start(gated())

    def follow(**headers):
        with server.http.stream("GET", f"/v1/runs/{run}/events", headers=headers) as response:
            return response.status_code, list(messages(response.iter_lines()))

    _, (*first, end) = follow()
    assert end == (None, {"type": "end", "status": "waiting"})
    assert follow(**{"Last-Event-ID": str(len(first))}) == (200, [end])
    server.http.post(f"/v1/runs/{run}/approve", json={"reason": "Fine."})
    _, (*rest, end) = follow(**{"Last-Event-ID": str(len(first))})

    record, events = server.record(run), [event for _, event in first + rest]
    assert end[1]["status"] == "completed"
    assert [number for number, _ in first + rest] == list(range(1, record["events"] + 1))
    assert (events[0]["type"], events[len(first)]["text"]) == ("run_started", "Fine.")
    assert record["text"] in [event["text"] for event in events if event["type"] == "proposed"]
    assert not [event for event in events if event["type"] == "call_started" and "prompt" in event]
    assert follow(**{"Last-Event-ID": str(len(events))}) == (204, [])


def test_an_approval_records_who_gave_it_and_may_override_the_judge(team):
    run = team.server.start(gated())
    record = team.server.settled(run)
    [step], [question] = record["steps"], record["questions"]
    other = next(p for p in step["proposals"] if p["id"] != step["winner"])
    body = {"reason": "Cheaper.", "choose": other["author"], "shown": question["digest"]}

    def approve(who, **changes):
        return team[who].post(f"/v1/runs/{run}/approve", json=body | changes)

    refusal(approve("bo", shown="0" * 64), 409, "conflict")
    refusal(approve("bo", by="ana"), 422, "bad_request")
    refusal(approve("bo", reason=" "), 422, "bad_request")
    assert approve("bo").json() == {"id": run, "status": "running"}
    assert "bo already approved" in refusal(approve("ana"), 409, "conflict")["detail"]
    record = team.server.settled(run)
    assert record["text"] == other["versions"][-1]
    by = record["questions"][0]["decision"]["by"]
    assert by == {"name": "bo", "roles": ["cfo"], "authenticated": True}


def test_a_gate_may_demand_a_role_and_someone_other_than_the_requester(team):
    body = {"ceremony": "purchase", "inputs": {"need": "A battery."}}
    run = team["bo"].post("/v1/runs", json=body).json()["id"]
    team.server.settled(run)

    def approve(who, **more):
        return team[who].post(f"/v1/runs/{run}/approve", json={"reason": "Fine.", **more})

    assert "role cfo" in refusal(approve("ana"), 403, "forbidden")["detail"]
    refusal(approve("ana", roles=["cfo"]), 422, "bad_request")
    assert "someone else" in refusal(approve("bo"), 403, "forbidden")["detail"]
    assert approve("no-run").status_code == 200
    assert team.server.settled(run)["status"] == "completed"


def test_a_rejection_sends_the_run_back_and_a_cancellation_ends_it(server):
    server.settled(run := server.start(gated()))
    refused = server.http.post(f"/v1/runs/{run}/resume")
    assert "waits for a person" in refused.json()["detail"]
    assert server.record(run)["questions"][-1]["prompt"] not in refused.text

    server.http.post(f"/v1/runs/{run}/reject", json={"reason": "Too heavy."}).raise_for_status()
    assert [step["visit"] for step in server.settled(run)["steps"]] == [1, 2]
    assert server.http.post(f"/v1/runs/{run}/cancel").json()["status"] == "cancelled"

    assert server.record(run)["stops"][-1]["by"]["name"] == "ana"
    refusal(server.http.post(f"/v1/runs/{run}/resume"), 409, "conflict")


def test_a_person_answers_for_their_seat(server):
    server.settled(run := server.start(one_step(participants=["a", {"name": "b", "human": True}])))

    server.http.post(f"/v1/runs/{run}/answer", json={"text": "Use NiMH."}).raise_for_status()

    assert server.settled(run)["steps"][0]["proposals"][1]["versions"][0] == "Use NiMH."


def test_a_run_at_its_limit_goes_on_with_a_higher_one_up_to_the_servers(server):
    run = server.start(COUNCIL, max_calls=4)
    assert server.settled(run)["reason"] == "the limit of 4 calls is reached"

    def resume(**body):
        return server.http.post(f"/v1/runs/{run}/resume", json=body)

    assert "higher max_calls" in refusal(resume(), 422, "bad_request")["fix"]
    refusal(resume(max_calls=101), 422, "bad_request")
    refusal(resume(max_calls=50, model="local:x"), 403, "not_granted")
    assert resume(max_calls=50).status_code == 202
    record = server.settled(run)
    assert (record["status"], record["usage"]["calls"]) == ("completed", 21)


def test_an_export_is_a_download_and_the_json_one_verifies(server, tmp_path):
    server.settled(run := server.start(COUNCIL))
    got = {f: server.http.get(f"/v1/runs/{run}/export?format={f}") for f in ("md", "html", "json")}

    assert got["md"].text.startswith("# ") and got["html"].text.startswith("<!doctype html>")
    assert all(r.headers["content-disposition"].startswith("attachment") for r in got.values())
    (tmp_path / "run.json").write_bytes(got["json"].content)
    assert concilio("verify", tmp_path / "run.json").stdout.startswith("intact")


def test_an_estimate_stores_nothing(server):
    body = {"ceremony": COUNCIL | {"name": "only-estimated"}}

    calls = server.http.post("/v1/estimates", json=body).json()["total"]["calls"]

    assert calls["low"] <= 15 <= calls["high"]
    assert not server.http.get("/v1/runs?ceremony=only-estimated").json()["runs"]


def test_the_operators_folder_is_listed_first_and_read_again_when_it_changes(team):
    def listed():
        return {c["name"]: c for c in team["ana"].get("/v1/ceremonies").json()["ceremonies"]}

    assert [c["origin"] for c in listed().values()][:3] == ["operator", "operator", "catalog"]
    assert listed()["purchase"]["gates"] == ["signoff"] and listed()["research"]["needs_sources"]
    file = team.folder / "ceremonies" / "late.yaml"
    file.write_text(json.dumps(one_step()))
    assert team["ana"].get("/v1/ceremonies/late").json()["definition"]["steps"][0]["id"] == "decide"
    file.write_text("steps: 7")
    assert "late" not in listed()
    file.unlink()
    refusal(team["ana"].get("/v1/ceremonies/late"), 404, "no_such_ceremony")


def test_a_check_places_every_mistake(server):
    text = "steps:\n  - id: a\n    config: {prompt: Which?, num_agent: 3}\n".replace("?", "")

    checked = server.http.post("/v1/checks", json={"ceremony": text}).json()

    [problem] = checked["problems"]
    assert (checked["ok"], problem["line"]) == (False, 3) and "num_agents" in problem["fix"]
    refused = refusal(server.http.post("/v1/runs", json={"ceremony": text}), 422, "bad_ceremony")
    assert refused["problems"] == [problem]
    assert server.http.post("/v1/checks", json={"ceremony": "purchase"}).json()["ok"]


@pytest.mark.parametrize(
    ("body", "status", "code", "said"),
    [
        ('{"ceremony": "purchas"}', 404, "no_such_ceremony", "Did you mean `purchase`?"),
        (
            '{"ceremony": "purchase"}',
            422,
            "bad_request",
            "Give `need` under `inputs`. What to buy.",
        ),
        ('{"ceremony": "purchase", "input": {}}', 422, "bad_request", "body.input: Extra"),
        ('{"ceremony": "research", "inputs": {"question": "Q"}}', 422, "bad_request", "`sources`"),
        ('{"ceremony": "deploy", "sources": {"a": " "}}', 422, "bad_request", "`a` is empty"),
        ('{"ceremony": "deploy", "budget": 1}', 422, "bad_request", "no known price"),
        ('{"ceremony": "deploy", "budget": NaN}', 422, "bad_request", "finite"),
        ('{"ceremony": "\\ud800"}', 404, "no_such_ceremony", "no ceremony here"),
        ('{"ceremony": ', 422, "bad_request", "JSON"),
        ("[" * 150_000, 400, "bad_request", "parsing"),
        (
            '{"ceremony": {"steps": ' + "[" * 20_000 + "]" * 20_000 + "}}",
            422,
            "bad_request",
            "deep",
        ),
        ('{"inputs": {"need": ' + "[" * 20_000 + "]" * 20_000 + "}}", 422, "bad_request", "deep"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_bad_request_is_told_its_cause_and_no_flag(server, body, status, code, said):
    headers = {"Content-Type": "application/json"}

    details = refusal(server.http.post("/v1/runs", content=body, headers=headers), status, code)

    assert said in f"{details['detail']} {details['fix']}" and " --" not in details["fix"]


def test_broken_unicode_and_nul_are_kept_as_text(server):
    body = json.dumps({"ceremony": "purchase", "inputs": {"need": "a\ud800b\0c"}})
    response = server.http.post(
        "/v1/runs", content=body, headers={"Content-Type": "application/json"}
    )

    assert server.settled(response.json()["id"])["inputs"] == {"need": "a\ufffdb\0c"}


@pytest.mark.parametrize("run", ["last", "f" * 32, "abcdef01", "ab"])
@pytest.mark.parametrize("part", ["", "/events", "/export"])
def test_an_unknown_run_is_not_found(server, run, part):
    refusal(server.http.get(f"/v1/runs/{run}{part}"), 404, "no_such_run")


def test_metrics_count_the_runs_of_this_server(team):
    team.server.settled(team.server.start(gated()))

    samples = dict(
        line.rsplit(" ", 1) for line in team["scraper"].get("/metrics").text.splitlines()
    )

    assert float(samples["concilio_runs_waiting"]) >= 1
    assert (
        'concilio_ceremony_completed_total{ceremony="vendor-choice",outcome="completed"}' in samples
    )
