from statistics import mean

import pytest

import habitree
from habitree.common.errors import Location
from habitree.robots.worlds.transition_counts import read_counts
from tests.scenario_runner import run_scenario

RING = "state,action,next_state,count\n0,go,1,1\n1,go,2,3\n1,go,0,1\n2,go,0,1\n"


def test_transitions_follow_counts_and_reward_on_arrival(write_file, load_scenario):
    write_file(RING, "ring.csv")
    scenario = load_scenario("world: {kind: table, transitions: ring.csv, start: 0, rewards: {2: 5}}", decisions=2000)
    _, decisions = run_scenario(scenario)
    rewards_from_state_1 = [decision.reward for decision in decisions if str(decision.state) == "1"]
    assert mean(rewards_from_state_1) == pytest.approx(5 * 0.75, abs=0.25)
    assert sum(decision.reward for decision in decisions) == sum(rewards_from_state_1)


def test_change_replaces_rewards_at_its_decision(write_file, load_scenario):
    write_file("state,action,next_state,count\na,go,b,1\nb,go,a,1", "swing.csv")
    world = (
        "{kind: table, transitions: swing.csv, start: a, rewards: {a: 1, b: 1}, changes: [{at: 3, rewards: {b: 7}}]}"
    )
    _, decisions = run_scenario(load_scenario(f"world: {world}", decisions=6))
    assert [decision.reward for decision in decisions] == [1, 1, 1, 0, 7, 0]


def test_terminal_state_ends_mission_and_missing_row_disables_action(write_file, load_scenario):
    write_file("state,action,next_state,count\na,left,b,1\nb,right,end,1", "path.csv")
    summary, _ = run_scenario(
        load_scenario("world: {kind: table, transitions: path.csv, start: a, terminal: end}", decisions=20)
    )
    assert (summary.missions_done, summary.failed_actions) == (10, 0)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + RING.replace("\n", "\r\n"),
        RING.replace(",", ";") + ";;;\n\n",
        "Counts from Tuesday\n\n" + RING.replace(",", " , ").replace("next_state", "Next State"),
        'count,next_state,action,state,note\n1,0,go,2.0,\n1,1,"go",0,ok\n1,0,go,1,\n2,2,go,1,\n1,2,go,1,\n',
    ],
)
def test_csv_variants_parse_like_clean_file(write_file, text):
    clean, saved = write_file(RING, "clean.csv"), write_file("", "saved.csv")
    saved.write_bytes(text.encode())
    assert repr(read_counts(saved, Location("test"))) == repr(read_counts(clean, Location("test")))


@pytest.mark.parametrize(
    ("table", "start", "cause"),
    [
        (RING.replace("count", "cuont"), 0, "1: the header has no column 'count'; it has 'cuont'"),
        (RING.replace(",3", ",-3"), 0, "3: count must be"),
        (RING.replace(",3", ",3,5"), 0, "3: this row has 5 cells"),
        (RING.replace("2,go,0,1\n", ""), 0, "no row leads out of state 2"),
        (RING.replace("2,go", "2,Go"), 0, "5: 'Go' may be 'go'"),
        (RING.replace(",3", ",1.200").replace(",", ";"), 0, "3: is the count 1.200 in thousands?"),
        (RING, 9, "unknown state '9'"),
    ],
)
def test_invalid_table_is_rejected(write_file, get_diagnostics, table, start, cause):
    write_file(table, "ring.csv")
    [diagnostic] = get_diagnostics(f"world: {{kind: table, transitions: ring.csv, start: {start}}}")
    assert cause in diagnostic


def test_continuing_world_requires_decision_limit(write_file, load_scenario):
    write_file(RING, "ring.csv")
    with pytest.raises(habitree.InputError, match="--decisions"):
        load_scenario("world: {kind: table, transitions: ring.csv, start: 0}").executive()


def test_measured_arena_is_learnt(shared_data):
    assert mean(run_scenario(shared_data / "arena" / "goal-move.yaml", seed)[0].reward for seed in range(10)) >= 160
