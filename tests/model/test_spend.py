from contextlib import closing

import pytest

from omcd.config.loading import load_settings
from omcd.config.settings import Settings, shipped_prices
from omcd.host.sqlite import connect
from omcd.model.spend import Billed, PriceList, Tier, Tokens
from omcd.store.usage import MIGRATIONS, open_usage, usage_path
from tests.support.world import write_settings

MILLION = 1_000_000


def usd(model, added=(), context=0, tier=Tier.STANDARD, us=False, hour=0, searches=0, **tokens):
    cost = PriceList(added).cost(Billed(model, tier, us, context, Tokens(**tokens), hour, searches))
    return round(cost.usd, 6), cost.is_estimated


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"model": "claude-opus-5", "input": MILLION, "output": MILLION}, 30),
        ({"model": "claude-opus-5", "cache_read": MILLION}, 0.5),
        ({"model": "claude-opus-5-6", "cache_read": MILLION}, 0.2),
        ({"model": "claude-opus-5", "cache_write": 2 * MILLION, "hour": MILLION}, 6.25 + 10),
        ({"model": "claude-opus-5", "output": MILLION, "tier": Tier.FAST}, 50),
        ({"model": "claude-opus-4-6", "output": MILLION, "tier": Tier.FAST}, 150),
        ({"model": "claude-opus-5", "output": MILLION, "us": True}, 27.5),
        ({"model": "claude-opus-5", "searches": 3}, 0.03),
        ({"model": "claude-haiku-5-5", "output": MILLION, "context": 100_000}, 0.5),
        ({"model": "claude-haiku-5-5", "output": MILLION, "context": 250_000}, 2.5),
        ({"model": "claude-opus-4-5-20251101", "output": MILLION}, 25),
        ({"model": "us.anthropic.claude-opus-4-5-20251101-v1:0", "output": MILLION}, 25),
        ({"model": "claude-opus-4-7", "output": MILLION, "tier": Tier.FAST}, 150),
        ({"model": "claude-mythos-5-1", "output": MILLION, "cache_read": MILLION}, 50.25),
        ({"model": "claude-mythos-5", "input": MILLION, "cache_read": MILLION}, 11),
        ({"model": "claude-sonnet-4-5", "output": MILLION, "context": 250_000}, 15),
        ({"model": "claude-opus-4-0", "output": MILLION}, 75),
        ({"model": "claude-sonnet-4-0", "output": MILLION}, 15),
        ({"model": "claude-3-5-sonnet-v2@20241022", "output": MILLION}, 15),
        ({"model": "anthropic/claude-haiku-4.5", "output": MILLION}, 5),
        ({"model": "claude-opus-4-6[1m]", "output": MILLION}, 25),
        ({"model": "gpt-6.3-astra", "input": MILLION, "output": MILLION}, 48),
        ({"model": "gpt-6.3-astra", "cache_read": MILLION}, 0.4),
        ({"model": "gpt-6.3-astra", "input": MILLION, "output": MILLION, "context": 272_001}, 76),
        ({"model": "gpt-6-luna", "output": MILLION}, 0.5),
        ({"model": "gpt-5.5", "output": MILLION, "tier": Tier.FAST}, 75),
        ({"model": "gpt-5.5", "output": MILLION, "tier": Tier.FLEX}, 15),
        ({"model": "openai/gpt-5.4-2026-03-05", "output": MILLION}, 15),
    ],
)
def test_list_prices(given, expected):
    assert usd(**given) == (expected, False)


@pytest.mark.parametrize("model", ["claude-next-9", "claude-opus-5-9", "gpt"])
def test_an_unknown_model_is_guessed_and_never_free(model):
    assert usd(model, output=MILLION) == (20, True)


def test_an_unknown_tier_makes_the_cost_a_guess():
    assert usd("gpt-5.5", output=MILLION, tier=Tier.UNKNOWN) == (30, True)


def test_format_2_of_the_usage_store_keeps_its_fast_replies():
    with closing(connect(usage_path(), MIGRATIONS[:2], read_only=False)) as old, old:
        old.execute("""INSERT INTO threads VALUES (1, '"s"', 'null', 'null', 0, 'null')""")
        for is_fast in (0, 1):
            row = is_fast, '"claude-opus-5"', is_fast, MILLION
            old.execute("INSERT INTO replies VALUES (?, 1, 9, 0, ?, ?, 0, 0, ?, 0, 0, 0, 0)", row)
    prices = PriceList(())
    sums = open_usage(may_write=True).sums(prices)
    assert sorted(prices.cost(each.billed).usd for each in sums) == [25, 50]


def test_a_setting_adds_a_price():
    write_settings('prices = [{ model = "local", input = 0, output = 2 }]')
    assert usd("local", load_settings().prices, input=MILLION, output=MILLION) == (2, False)


def test_the_shipped_prices_are_valid():
    assert (
        list(
            Settings.model_validate(
                {"prices": [each.model_dump() for each in shipped_prices()]}
            ).prices
        )
        == shipped_prices()
    )
