"""What a reply costs, from the price list that ships in genai-prices. Nothing is fetched."""

from functools import lru_cache

lazy from genai_prices import Usage, calc_price

from concilio.ports import Price
from concilio.values import Tokens


@lru_cache(maxsize=256)
def listed_context(provider: str, model: str) -> int | None:
    try:
        return calc_price(Usage(input_tokens=0), model, provider_id=provider).model.context_window
    except LookupError:
        return None


@lru_cache(maxsize=256)
def listed_price(provider: str, model: str) -> Price | None:
    try:
        prices = calc_price(Usage(input_tokens=0), model, provider_id=provider).model_price
    except LookupError:
        return None

    def price(tokens: Tokens) -> float:
        cached = min(tokens.cached or 0, tokens.input)
        usage = Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=cached,
            cache_write_tokens=min(tokens.cache_written or 0, tokens.input - cached),
        )
        return float(prices.calc_price(usage)["total_price"])

    return price


def free(_tokens: Tokens) -> float:
    return 0.0
