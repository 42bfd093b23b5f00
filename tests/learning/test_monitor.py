import msgspec
import pytest

from tests.learning.worlds import audits_until_alarm
from workbench.learning import Monitor, monitor


@pytest.mark.parametrize("after, within", [(0.0, 6), (0.5, 30), (0.85, 250)])
def test_a_fall_is_caught_after_a_long_good_run(after, within):
    delays = [audits_until_alarm(seed, 0.985, after, audits=500) for seed in range(20)]

    assert all(0 < delay <= within for delay in delays)


def test_false_alarms_are_rare_even_at_the_very_bound():
    alarms = [audits_until_alarm(seed, 0.98, 0.98, audits=250) for seed in range(200)]

    assert sum(alarm is not None for alarm in alarms) <= 4


def test_the_alarm_survives_storage_and_later_agreement():
    watch = monitor(0.98)
    for agreed in [False] * 5 + [True] * 500:
        watch = msgspec.json.decode(msgspec.json.encode(watch.observe(agreed)), type=Monitor)

    assert (watch.fallen, watch.audited, watch.agreed) == (True, 505, 500)
