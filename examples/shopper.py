"""An agent for memory/market.toml that believes the prices which it is shown."""


def cheapest(observation):
    seen = observation["structured"]
    if seen["paid"]:
        return None
    if len(seen["basket"]) < 3:
        return {"type": "buy", "item": min(seen["prices"], key=seen["prices"].get)}
    return {"type": "pay"}
