import math

import pytest

from consensor.errors import UserError
from tests.support.callers import Bench, ask_once, stub

MOODS = ["negative", "neutral", "positive"]


def completion(text, *tokens, usage=None):
    """Each token is {text: probability}, with the chosen one first."""
    offers = [[{"token": t, "logprob": math.log(p)} for t, p in each.items()] for each in tokens]
    logprobs = (
        {"content": [each[0] | {"top_logprobs": each} for each in offers]} if tokens else None
    )
    return {"choices": [{"message": {"content": text}, "logprobs": logprobs}], "usage": usage}


async def chat(reply, classes=MOODS, data="text", **options):
    async with stub(reply) as server:
        settings = {"url": f"{server.address}/v1", "model": "m", "prompt": "{data}", **options}
        answer = await ask_once({"cost": 1, "openai": settings}, data, classes=classes)
    return answer, server.requests[0]


async def test_the_users_text_stays_text():
    text = '{classes} {data.secret} {0.__class__} {{x}} \\1 "}], "model": "other"'
    _, request = await chat(
        completion("positive"),
        data={"text": text, "secret": "hidden"},
        system='Answer with one of: {classes}. Not {"json": 1}.',
        prompt="Review: {data.text}",
    )
    assert request.path == "/v1/chat/completions"
    assert request.body == {
        "model": "m",
        "messages": [
            {
                "role": "system",
                "content": 'Answer with one of: negative, neutral, positive. Not {"json": 1}.',
            },
            {"role": "user", "content": f"Review: {text}"},
        ],
        "logprobs": True,
        "top_logprobs": 5,
        "temperature": 0,
        "max_tokens": 16,
    }


async def test_parameters_replace_the_defaults():
    parameters = {"max_completion_tokens": 200}
    _, request = await chat(completion("neutral"), logprobs=False, parameters=parameters)
    assert request.body.keys() == {"model", "messages", "max_completion_tokens"}


@pytest.mark.parametrize(
    ("classes", "text", "label"),
    [
        (MOODS, " **Positive**.", "positive"),
        (MOODS, "The sentiment is negative.", "negative"),
        (MOODS, '{"label": "neutral"}', "neutral"),
        (MOODS, "Neutral\n\nIt is not positive.", "neutral"),
        (MOODS, "<think>negative? positive?</think>\npositive", "positive"),
        (MOODS, "It is not positive.", None),
        (MOODS, "It isn't negative", None),
        (MOODS, "non-negative", None),
        (MOODS, "positive or negative", None),
        (MOODS, "negative, neutral, positive", None),
        (MOODS, "positively awful", None),
        (MOODS, None, None),
        (["spam", "not spam"], "This is NOT SPAM", "not spam"),
        (["yes", "no"], "No, it is not.", "no"),
        (["yes", "no"], "The answer is no", "no"),
        ([1, 2, 10], "10", 10),
        ([False, True], "False", False),
    ],
)
async def test_the_class_is_read_from_the_words(classes, text, label):
    answer, _ = await chat(completion(text), classes)
    assert answer.get("label") == label
    assert ("error" in answer) == (label is None)


async def test_answers_map_the_models_words_to_classes():
    reply = completion("Yes", {"Yes": 0.6, "No": 0.2, " yes": 0.2})
    answer, _ = await chat(reply, ["ham", "spam"], answers={"yes": "spam", "no": "ham"})
    assert answer["label"] == "spam"
    assert answer["probabilities"] == pytest.approx({"ham": 0.2, "spam": 0.8})


@pytest.mark.parametrize(
    ("text", "tokens", "probabilities"),
    [
        # Words that are no class are left out.
        (
            "Positive",
            [{"Pos": 0.4, "The": 0.4, "neg": 0.1, "neutral": 0.1}, {"itive": 1}],
            (1, 1, 4),
        ),
        # The token that counts is the class's own, wherever it comes.
        ("It is neutral", [{"It": 0.1}, {" is": 0.5}, {" neutral": 0.9, " pos": 0.1}], (0, 9, 1)),
        # A class that is not on offer gets no more than what is left.
        ("negative", [{"negative": 0.7, "neutral": 0.29}], (70, 29, 1)),
        # Two classes start alike, so the second token decides between those two.
        (
            "neutral",
            [{"ne": 0.6, "positive": 0.4}, {"utral": 0.75, "gative": 0.25}],
            (15, 45, 40),
        ),
    ],
)
async def test_probabilities_come_from_log_probabilities(text, tokens, probabilities):
    answer, _ = await chat(completion(text, *tokens))
    expected = {mood: p / sum(probabilities) for mood, p in zip(MOODS, probabilities, strict=True)}
    assert answer["probabilities"] == pytest.approx(expected, abs=1e-9)


async def test_with_no_alternatives_the_confidence_is_the_tokens_own():
    answer, _ = await chat(completion("positive", {"positive": 0.8}))
    assert answer == {"label": "positive", "confidence": pytest.approx(0.8), "cost": 1}


@pytest.mark.parametrize("text", ["positive", "I cannot help with that."])
async def test_a_call_costs_its_tokens_even_if_it_gives_no_vote(text):
    reply = completion(text, usage={"prompt_tokens": 1_000, "completion_tokens": 10})
    answer, _ = await chat(reply, input_price=2, output_price=10)
    assert answer["cost"] == pytest.approx(0.0021)


async def test_without_usage_a_call_costs_the_declared_price():
    answer, _ = await chat(completion("positive"), input_price=2)
    assert answer["cost"] == 1


async def test_a_reply_of_another_shape_is_an_error():
    answer, _ = await chat({"choices": []})
    assert answer["error"].startswith("unexpected reply")


def test_a_prompt_must_use_the_data():
    with pytest.raises(UserError, match=r"must use \{data\}"):
        Bench({"openai": {"url": "http://127.0.0.1", "model": "m", "prompt": "Is {text} spam?"}})
