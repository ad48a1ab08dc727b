from tests.support.drill import drill, site

RUNS = 20


def test_runs_survive_dead_and_frozen_workers_and_restarts_of_postgres_and_nats(tmp_path):
    model = ("--latency-ms", 250, "--tokens", 40)
    with site(tmp_path, model, lease=3, env={"CONCILIO_NATS_ACK_WAIT": "3"}) as place:
        found = drill(place, RUNS, slots=2, patience=120)

    assert found.completed == found.verified == found.runs >= RUNS
    assert (found.repeated, found.runs_with_wrong_events) == (0, 0)
    assert found.lost_in_flight > 0, "no fault met a call"
