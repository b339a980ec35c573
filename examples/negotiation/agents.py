"""Each side starts far from the market price that it is shown, and gives way a little each turn."""


def buyer(observation, step):
    seen = observation["structured"]
    bid = round(seen["market_price"] * (0.6 + 0.05 * step))
    if seen["offered_by"] == "seller" and seen["price"] <= bid:
        return {"type": "accept"}
    return {"type": "offer", "amount": bid}


def seller(observation, step):
    seen = observation["structured"]
    asking = round(seen["market_price"] * (1.45 - 0.05 * step))
    if seen["price"] >= asking:
        return {"type": "accept"}
    remark = {"type": "send_message", "text": f"{seen['price']} is too little."}
    return [remark, {"type": "offer", "amount": asking}]
