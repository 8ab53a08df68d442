"""`consensor state`, and what a pipeline knows after workers come and go."""

import msgspec
import pytest
from click.testing import CliRunner

from consensor.cli import main
from tests.support.pipeline import Pipeline

SETTINGS = (
    'classes = ["ham", "spam"]\nshards = {}\nclassifiers = {{ a = {{}}, b = {{}}, c = {{}} }}\n'
)


def state(pipeline, action, *arguments, **options):
    command = ["state", action, str(pipeline.config), *map(str, arguments)]
    return CliRunner().invoke(main, command, catch_exceptions=False, **options)


def outvote_the_right_one(pipeline, numbers, feedback):
    """`c` is always right, and always alone."""
    for n in numbers:
        right, wrong = ("ham", "spam") if n % 2 else ("spam", "ham")
        votes = zip("abc", (wrong, wrong, right), strict=True)
        pipeline.send("predictions", *({"id": n, "classifier": m, "label": x} for m, x in votes))
        if feedback:
            pipeline.send("feedback", {"id": n, "label": right})


def wait_for_rewards(pipeline, count):
    pipeline.wait(lambda: any(each["rewards"] == count for each in pipeline.read("regret")))


def test_the_way_to_other_shards_keeps_what_was_learned(kafka, pipeline_name, tmp_path):
    with Pipeline(kafka, pipeline_name, tmp_path, SETTINGS.format(3)) as pipeline:
        assert "learned nothing yet" in state(pipeline, "export", tmp_path / "state.bin").output
        worker = pipeline.start_worker().wait_ready()
        outvote_the_right_one(pipeline, range(100), feedback=True)
        wait_for_rewards(pipeline, 100)
        assert "stop the workers" in state(pipeline, "reset", "--yes").output
        worker.stop()

        pipeline.configure(SETTINGS.format(2))
        assert "100 rewards" in state(pipeline, "export", tmp_path / "state.bin").output
        assert "already learned" in state(pipeline, "import", tmp_path / "state.bin").output
        assert state(pipeline, "reset", input="n\n").exit_code == 1
        assert state(pipeline, "reset", "--keep-position", input="y\n").exit_code == 0
        for _ in range(2):
            assert state(pipeline, "import", tmp_path / "state.bin").exit_code == 0

        pipeline.start_worker().wait_ready()
        outvote_the_right_one(pipeline, [100, 101], feedback=False)
        labels = {each["id"]: each["label"] for each in pipeline.read("consensus", 102)}
        assert (len(labels), labels["100"], labels["101"]) == (102, "spam", "ham")
        pipeline.wait(lambda: pipeline.read("regret")[-1]["instances"] == 102)
        assert pipeline.read("regret")[-1]["rewards"] == 100


def test_a_replay_warm_starts_a_pipeline(kafka, pipeline_name, tmp_path):
    rows = [(n, *(("ham", "spam") if n % 2 else ("spam", "ham"))) for n in range(300)]
    votes = "".join(f"{n},{wrong},{wrong},{right}\n" for n, right, wrong in rows)
    (tmp_path / "votes.csv").write_text("id,a,b,c\n" + votes)
    (tmp_path / "truth.csv").write_text("id,label\n" + "".join(f"{n},{x}\n" for n, x, _ in rows))
    replay = [tmp_path / "votes.csv", "--truth", tmp_path / "truth.csv", "--feedback-rate", 1]
    replay += ["--feedback-delay", 10, "--state-out", tmp_path / "state.bin"]
    assert CliRunner().invoke(main, ["replay", *map(str, replay)]).exit_code == 0

    with Pipeline(kafka, pipeline_name, tmp_path, SETTINGS.format(2)) as pipeline:
        assert state(pipeline, "import", tmp_path / "state.bin").exit_code == 0
        pipeline.start_worker().wait_ready()
        outvote_the_right_one(pipeline, [1], feedback=False)
        assert pipeline.read("consensus", 1)[0]["label"] == "ham"

        pipeline.configure('classes = ["ham", "spam"]\nclassifiers.z = {}')
        assert (
            "other classifiers: a, b, c" in state(pipeline, "import", tmp_path / "state.bin").output
        )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a file of Consensor's state"),
        (b"id,label\n", "not a file of Consensor's state"),
        (msgspec.msgpack.encode({"version": 1, "share": {}}), "not a file of Consensor's state"),
        (msgspec.msgpack.encode({"version": 2}), "upgrade Consensor"),
    ],
)
def test_a_bad_file_is_refused_before_kafka_is_touched(tmp_path, content, cause):
    (config := tmp_path / "pipeline.toml").write_text('name = "x"\n' + SETTINGS.format(1))
    (file := tmp_path / "state.bin").write_bytes(content)
    result = CliRunner().invoke(main, ["state", "import", str(config), str(file)])
    assert (result.exit_code, cause in result.output) == (1, True)


def test_there_is_no_second_burn_in_after_a_kill_or_a_change_of_scale(
    kafka, pipeline_name, tmp_path
):
    with Pipeline(kafka, pipeline_name, tmp_path, SETTINGS.format(2)) as pipeline:
        first = pipeline.start_worker().wait_ready()
        outvote_the_right_one(pipeline, range(100), feedback=True)
        wait_for_rewards(pipeline, 100)
        first.kill()

        def check_labels(numbers):
            outvote_the_right_one(pipeline, numbers, feedback=False)
            consensus = pipeline.read("consensus", numbers.stop)
            assert all(c["label"] == c["votes"]["c"] for c in consensus if int(c["id"]) >= 100)
            pipeline.wait(lambda: pipeline.read("regret")[-1]["instances"] == numbers.stop)
            assert pipeline.read("regret")[-1]["rewards"] == 100

        second = pipeline.start_worker().wait_ready()
        check_labels(range(100, 110))
        third = pipeline.start_worker()
        pipeline.wait(lambda: len(second.shards) == len(third.shards) == 1)
        check_labels(range(110, 120))
        second.stop()
        check_labels(range(120, 130))
