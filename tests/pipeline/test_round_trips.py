"""Parameter values and payloads come back as they went."""

import datetime
import enum
import json
import pathlib
import zoneinfo

import luigi
import pytest
from harness import every
from hypothesis import given
from hypothesis import strategies as st
from luigi import date_interval

from luigi_swf._pipeline.transport import building, naming, references, values
from luigi_swf._protocol import names, payload
from luigi_swf._protocol.pieces import Parcel, Parcels
from luigi_swf._text import cut, cut_middle
from luigi_swf.errors import FormatError, PipelineError

pytestmark = pytest.mark.filterwarnings("ignore:.*Parameter .* is not of")


class Colour(enum.Enum):
    RED = 1
    BLUE = "b"


class Money:
    def __init__(self, cents):
        self.cents = cents


class MoneyParameter(luigi.Parameter):
    def parse(self, text):
        return Money(int(text))

    def serialize(self, value):
        return str(value.cents)


class Everything(luigi.Task):
    plain = luigi.Parameter(significant=False)
    pool = luigi.Parameter()
    count = luigi.IntParameter()
    ratio = luigi.FloatParameter()
    flag = luigi.BoolParameter()
    day = luigi.DateParameter()
    hour = luigi.DateHourParameter()
    span = luigi.TimeDeltaParameter()
    period = luigi.DateIntervalParameter()
    colours = luigi.EnumListParameter(enum=Colour)
    items = luigi.ListParameter()
    table = luigi.DictParameter()
    path = luigi.OptionalPathParameter()
    kind = luigi.TaskParameter()
    price = MoneyParameter()


text = st.text(st.characters(), max_size=12)
dates = st.dates(datetime.date(1000, 1, 1), datetime.date(9000, 1, 1))
zones = st.none() | st.sampled_from(
    [datetime.timezone.utc, datetime.timezone(datetime.timedelta(hours=-3), "BRT")]
)
zones |= st.builds(zoneinfo.ZoneInfo, st.just("Europe/Paris"))
scalars = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), text, st.binary(max_size=5), dates),
    *(st.datetimes(timezones=zones), st.times(), st.timedeltas(), st.fractions(), st.uuids()),
    st.decimals(allow_nan=False),
    st.sampled_from([*Colour, pathlib.Path("a b/c"), Everything]),
)
anything = st.recursive(
    scalars,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(scalars, inner),
    max_leaves=6,
)
jsonish = st.recursive(
    st.none() | st.integers() | text,
    lambda inner: st.lists(inner) | st.dictionaries(text, inner),
    max_leaves=4,
)
tasks = st.builds(
    Everything,
    plain=anything,
    pool=text,
    count=st.none() | st.integers(),
    ratio=st.floats(),
    flag=st.booleans(),
    day=st.none() | dates,
    hour=st.datetimes(datetime.datetime(1971, 1, 1)),
    span=st.timedeltas(),
    period=st.sampled_from(["2020-W53", "2024-02", "2024", "2024-01-30-2024-02-02"]).map(
        luigi.DateIntervalParameter().parse
    ),
    colours=st.lists(st.sampled_from(Colour)),
    items=st.lists(jsonish),
    table=st.dictionaries(text, jsonish),
    path=st.none() | st.just("a/b"),
    kind=st.just(Everything),
    price=st.builds(Money, st.integers()),
)


def over_the_wire(data):
    return payload.decode(payload.encode({"data": data}))["data"]


@given(anything)
def test_values_keep_their_types(value):
    assert repr(values.decode(over_the_wire(values.encode(value)))) == repr(value)


@given(tasks)
def test_a_task_is_rebuilt_with_the_same_values(task):
    large = references.LargeValues()
    ref = over_the_wire(references.standalone(task, [], large))
    luigi.task_register.Register.clear_instance_cache()
    rebuilt = building.by_value(task.task_id, ref, large.texts)
    assert rebuilt is not task and rebuilt.price.cents == task.price.cents
    assert repr({**rebuilt.param_kwargs, "price": 0}) == repr({**task.param_kwargs, "price": 0})


class Small(luigi.Task):
    value = luigi.Parameter()


@pytest.mark.parametrize("value", [object(), type("Text", (str,), {})("x"), date_interval])
def test_a_value_that_would_change_is_not_sent_by_value(value):
    task = Small(value)
    assert references.required(task, [], references.LargeValues(), "")["partial"]
    with pytest.raises(PipelineError, match="its parameter 'value' cannot travel"):
        references.standalone(task, [])


def test_a_task_that_comes_back_with_another_id_is_refused():
    ref = references.standalone(Small("planned"), [])
    with pytest.raises(PipelineError, match="is the same code deployed"):
        building.by_value("Small_other_0", ref, {})


def test_a_payload_cannot_set_other_attributes_or_name_other_types():
    task = Small("y")
    ref = {**references.standalone(task, []), "options": {"command": "rm"}}
    with pytest.raises(PipelineError, match="may not set the attribute"):
        building.by_value(task.task_id, ref, {})
    for data in (["enum", "os", "environ", "HOME"], ["task-class", "os:system"], ["pickle", ""]):
        with pytest.raises(PipelineError):
            values.decode(data)


class Secretive(luigi.Task):
    password = luigi.Parameter(visibility=luigi.parameter.ParameterVisibility.PRIVATE)


class Table:
    def load(self):
        pass


@given(st.lists(st.integers(0, 11), max_size=12))
def test_tasks_have_one_name_exactly_if_luigi_gives_them_one_id(picks):
    def values():
        tables = [Table(), Table()]
        nested = [Secretive(password=each) for each in "ab"]
        texts = [("x at 0x1",), ("x at 0x2",)]
        return [*tables, *(t.load for t in tables), *nested, *texts, lambda: 1, lambda: 1, len, 1]

    def names(made):
        tasks = [Small(made[n]) for n in picks]
        found = naming.by_name(Small("parent"), tasks, "")
        assert [each.task_id for each in found.values()] == [
            *dict.fromkeys(t.task_id for t in tasks)
        ]
        return list(found)

    assert names(values()) == names(values())  # as on two hosts


@given(st.text(st.characters(), max_size=300))
def test_any_text_gives_a_legal_activity_id(task_id):
    ids = [names.activity_id(task_id, number) for number in (1, 2, 10**9)]
    assert every(map(names.is_swf_name, ids)) and len(set(ids)) == 3


@given(st.text(st.characters(), max_size=200), st.integers(40, 100))
def test_cut_text_fits_and_is_valid(text, limit):
    for shorten in (cut, cut_middle):
        assert len(shorten(text, limit).encode("utf-16-le")) <= 2 * limit
    assert cut_middle(f"{text}the end", limit).endswith("the end")


@given(st.randoms())
def test_pieces_come_together_in_any_order(chance):
    parcel = Parcel(whole := "0123456789 " * 12_000)
    *most, last = chance.sample(parcel.pieces, len(parcel.pieces))
    collected = Parcels()
    for piece in most * 2:
        collected.add(piece)
    assert collected.whole(parcel.name) is None and every(map(payload.fits, parcel.pieces))
    assert collected.whole(collected.add(last)) == whole


@pytest.mark.parametrize("text", [None, "", "[1]", "z:!!", json.dumps({"v": 99}), '{"wf_task": 1}'])
def test_foreign_and_newer_payloads_are_refused(text):
    with pytest.raises(FormatError):
        payload.decode(text)
