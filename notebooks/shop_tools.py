"""The made-up shop of notebook 6. `calls` notes each call that reaches a tool."""

from typing import TypedDict

calls: list[str] = []


class Order(TypedDict):
    id: int
    customer: str
    total: float
    days_late: int


def list_orders() -> list[Order]:
    """List all orders of the shop."""
    calls.append("list_orders")
    late = {412: 16, 977: 21, 1730: 35}
    return [
        {
            "id": number,
            "customer": f"customer-{number % 300}",
            "total": 10.5 + number % 90,
            "days_late": late.get(number, number % 4),
        }
        for number in range(2000)
    ]


def refund_order(order: int) -> str:
    """Refund an order."""
    calls.append(f"refund_order {order}")
    return f"Refunded order {order}."
