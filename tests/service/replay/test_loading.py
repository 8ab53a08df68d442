import numpy as np
import polars as pl
import pytest

from consensor.replay import load_recording

VOTES = {"1": {"a": "ham", "b": "spam"}, "2": {"a": "spam", "b": "spam"}, "3": {"a": "ham"}}
LONG = "id,classifier,label\n1,a,ham\n1,b,spam\n2,a,spam\n2,b,spam\n3,a,ham\n"


def votes(desk, text, options=""):
    messages = desk.messages(f"{desk.write('log', text)} {options}")
    return {message["id"]: message["votes"] for message in messages}


@pytest.mark.parametrize(
    "text",
    [
        LONG,
        "Model;Item ID;Prediction\na;1.0;ham\nb;1;SPAM\na;2;spam\na;3;ham\nB;2;spam\nb;3;NA\n",
        LONG.replace("2,b,spam", "2,b,Spam.").replace("3,a,ham", "3,a,\uff48am"),
        LONG + "1,a,spam\n3,b,\n",
        "id,a,b\n1,ham,spam\n2,spam,spam\n3,ham,\n",
        ",id,text,a,b\n0,1,Hi,ham,spam\n1,2,Buy,spam,spam\n2,3,Lunch?,ham,nan\n",
        "message,a,b\n1,ham,spam\n2,spam,spam\n3,ham,-\n",
        "a,b\nham,spam\nspam,spam\nham,\n",
        '{"id": 1, "a": "ham", "b": "spam"}\n{"id": "2", "a": "spam", "b": "spam"}\n'
        '{"id": 3.0, "a": "ham", "b": null}\n',
    ],
)
def test_every_layout_gives_the_same_votes(desk, text):
    assert votes(desk, text) == VOTES


def test_parquet_gives_the_same_votes(desk):
    pl.read_csv(LONG.encode()).write_parquet("log.parquet")
    assert votes(desk, (desk.folder / "log.parquet").read_bytes()) == VOTES


def test_ids_and_labels_follow_the_rules_of_the_service(desk):
    recording = load_recording(desk.write("log", "id,a,b\n007,1,1.0\n7.0,TRUE,true\n8,0,true\n"))
    assert recording.ids == ["007", "7", "8"]
    assert recording.ensemble.classes == ("0", "1", "true")


@pytest.mark.parametrize("name", ["truth", "Label", "Ground Truth", "y_true", "gold"])
def test_a_truth_column_scores_and_never_votes(desk, name):
    summary = desk.summary(desk.write("log", f"id,a,b,{name}\n1,x,x,x\n2,y,y,x\n3,y,y,y\n4,x,x,\n"))
    assert list(summary["calls"]) == ["a", "b"]
    assert (summary["scored"], summary["accuracy"]) == (3, pytest.approx(2 / 3))
    assert f"The column {name!r} is taken for the truth." in summary["notes"]


def test_a_wide_file_may_have_a_classifier_named_model(desk):
    recording = load_recording(desk.sheet(model="xyx", rules="xyy", label="xyy"))
    assert recording.ensemble.names == ("model", "rules")


def test_a_column_that_is_always_right_is_pointed_out(desk):
    truth, given = desk.world(200, {"a": 0.7})
    desk.sheet(a=given["a"], verdict=truth)
    notes = desk.summary("votes.csv --truth truth.csv")["notes"]
    assert any("'verdict' is never wrong" in note for note in notes)


def test_other_columns_of_a_wide_file_are_left_out_and_named(desk):
    _, given = desk.world(100, {"a": 0.8, "b": 0.8})
    desk.sheet(**given, day=["Mon", "Tue"] * 50, ms=range(100, 200), a_confidence=[0.75] * 100)
    recording = load_recording("votes.csv", "truth.csv")
    assert recording.ensemble.names == ("a", "b")
    assert recording.answers.confidence[:2] == pytest.approx([0.75, np.nan], nan_ok=True)
    assert recording.notes == ["Columns not taken for classifiers: 'day', 'ms'."]


def test_a_dump_of_the_predictions_topic_is_a_log(desk):
    desk.write(
        "log",
        '{"id": 1, "classifier": "a", "probabilities": {"x": 0.1, "y": 0.6}, "cost": 2}\n'
        '{"id": 1, "classifier": "b", "variant": "big", "label": "z", "error": "time-out"}\n'
        '{"id": 2, "classifier": "b", "variant": "small", "label": "z", "context": "eu"}\n',
    )
    recording = load_recording("log")
    assert recording.context == ["", "eu"]
    assert np.frombuffer(recording.answers.probabilities[0], "f4") == pytest.approx([0.1, 0.6, 0.3])
    first, second = desk.messages("log")
    assert (first["votes"], first["missing"], first["cost"]) == ({"a": "y"}, ["b"], 2)
    assert second["variants"]["b"] == "small"


def test_a_score_is_the_probability_of_the_class_that_it_rises_with(desk):
    desk.sheet(a=[0.9, 0.2, 0.1], truth=["fraud", "ok", "ok"])
    assert [each["votes"]["a"] for each in desk.messages("votes.csv")] == ["fraud", "ok", "ok"]


def test_a_score_that_is_high_for_either_label_is_a_confidence(desk):
    recording = load_recording(desk.write("log", "id,model,label,score\n1,a,no,.9\n2,a,yes,.8\n"))
    assert recording.answers.probabilities is None
    assert recording.answers.confidence.tolist() == [0.9, 0.8]


def test_one_of_a_crowd_is_never_missing(desk):
    rows = "".join(f"{n},model,x\n{n},person{n % 3},y\n" for n in range(9))
    messages = desk.messages(desk.write("log", f"id,classifier,label\n{rows}9,person0,y\n"))
    assert [message["missing"] for message in messages] == [[]] * 9 + [["model"]]


def test_settings_declare_classes_clusterers_and_who_takes_part(desk):
    desk.write(
        "settings.toml",
        'classes = ["NA", "EU"]\n[classifiers.a]\n[classifiers.groups]\nkind = "clusterer"\n',
    )
    given = votes(desk, "id,A,groups,c\n1,na,g7,eu\n2,eu,g2,eu\n", "--config settings.toml")
    assert given == {"1": {"a": "NA", "groups": "g7"}, "2": {"a": "EU", "groups": "g2"}}


def test_a_row_of_labels_is_not_taken_for_the_header(desk):
    given = votes(desk, "ticket,a,b\nT1,true,false\nT2,false,false\nT3,true,true\n")
    assert (list(given), set(given["T1"])) == (["T1", "T2", "T3"], {"a", "b"})


def test_prices_are_by_classifier_or_by_variant(desk):
    desk.write("log", "id,classifier,variant,label\n1,a,s,x\n1,a,l,y\n1,b,,x\n")
    desk.write("costs", "Model;Variant;Price (USD)\nA;s;0,5\na;l;2\nb;;$3\n")
    assert load_recording("log", costs="costs").ensemble.prices[:, :2].tolist() == [
        [0.5, 2],
        [3, 0],
    ]


@pytest.mark.parametrize(
    ("option", "text", "complaint"),
    [
        ("", "", "there are no predictions"),
        ("", "id,classifier,label\n1,a,x\n,a,y\n", "line 3: there is no id"),
        ("", "id,classifier,label\n1.23457E+15,a,x\n", "line 2: a spreadsheet has rounded"),
        ("", "1,a,x,0.9\n1,b,x,0.8\n2,a,y,0.7\n2,b,x,0.6\n", "its first row looks like data"),
        ("", "1,x,y\n2,y,x\n3,x,y\n4,x,x\n", "its first row looks like data"),
        ("", "id,a\n1,so, so\n2,no, no\n", "line 2: 3 cells, but the header has 2"),
        ("", "id,who,label\n1,a,x\n1,b,y\n", "line 3: the ids repeat"),
        ("", "id,classifier,outcome\n1,a,x\n", "no column is named label"),
        ("", "id,classifier,label,confidence\n1,a,x,85\n", "line 2: confidence '85' is not"),
        ("", '{"id":1,"model":"a","probabilities":{"x":-1,"y":1}}', "line 1: a probability is"),
        ("", "id,model,label\n" + "".join(f"1,a,{n}\n" for n in range(2_001)), "limit is 2,000"),
        ("", "id,model,label\n" + "".join(f"1,{n},x\n" for n in range(2_001)), "limit is 2,000"),
        ("log --truth", "id,label\n8,ham\n9,spam\n", "none of its ids is among the predictions"),
        ("log --truth", "id,label\n1,0\n2,1\n", "spell the classes alike"),
        ("log --truth", "id,correct\n1,true\n", "no column is named label"),
        ("log --costs", "classifier,cost\na,1\nbb,2\n", "no price for 'b'"),
        ("log --costs", "classifier,cost\na,1\na,2\n", "line 3: 'a' already has another cost"),
        ("log --config", 'classes = ["ham", "eggs"]', "line 3: 'spam' is not one of: ham, eggs"),
        ("log --config", "[classifiers.c]", "but the settings name 'c'"),
        ("log --config", "budgit = 1", "did you mean `budget`"),
    ],
    ids=lambda value: value[:25],
)
def test_bad_input_is_refused_in_one_line(desk, option, text, complaint):
    desk.write("log", LONG)
    assert complaint in desk.refusal(f"{option} {desk.write('bad', text)}")
