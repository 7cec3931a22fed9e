import pytest

from tests.support.providers import ToolCall

pytestmark = pytest.mark.component

FILES = {
    "requirements.txt": "pydantic-ai-slim[anthropic,openai]\nhttpx\n",
    "shop/__init__.py": "",
    "shop/bank.py": """
        import os

        import httpx
        from pydantic import BaseModel


        class Refund(BaseModel):
            id: str
            cents: int


        async def create_refund(order_id: int) -> Refund:
            async with httpx.AsyncClient(base_url=os.environ["BANK_URL"]) as client:
                response = await client.post("/refunds", json={"order": order_id})
            return Refund(**response.json())
    """,
    "shop/agent.py": """
        import httpx
        from pydantic_ai import Agent

        from shop.bank import create_refund

        agent = Agent("anthropic:claude-sonnet-4-5", instructions="You help a shop's customers.")


        @agent.tool_plain
        def order_status(order_id: int) -> str:
            "Look an order up."
            return "delivered"


        @agent.tool_plain
        async def issue_refund(order_id: int) -> str:
            "Pay an order back."
            for _ in range(1):
                try:
                    return f"Refund {(await create_refund(order_id)).id} is on its way."
                except httpx.TimeoutException:
                    pass
            return "The bank did not answer, so a colleague will check."
    """,
}
ARGS = ("--app", "shop.agent:agent", "--input", "Please refund order 1042.", "--input", "Where is my order 2210?")


def clerk(call):
    if call.results or "order" not in call.text:
        return "".join(call.results) or f"You said: {' '.join(call.transcript)}"
    order = {"order_id": int(call.text[-5:-1])}
    return ToolCall("issue_refund" if "refund" in call.text else "order_status", order)


def test_a_blind_retry_of_a_refund_is_blocked_and_the_bank_is_never_called(user, model):
    model.behaviour = clerk
    user.project.env["BANK_URL"] = model.origin
    user.write(FILES)
    said = user.set_up(*ARGS)

    assert "tools really run, except for the patched `create_refund`" in said.stderr
    assert "really written" not in said.stdout
    looking = user.cases["example_2"]
    assert looking["expected_tool_calls"] == [{"name": "order_status", "arguments": {"order_id": 2210}}]
    assert {"tool_rules": {"counts": {"create_refund": 0}}} in looking["checks"]
    assert user.secrets == ["ANTHROPIC_API_KEY"]
    harmless = user.change("shop/agent.py", "You help", "You kindly help")
    assert harmless.code == 0, harmless.text
    bad = user.change("shop/agent.py", "range(1)", "range(3)")
    assert (bad.code, bad.report["regressed"]) == (1, ["create_refund_times_out"]), bad.text
    assert "/refunds" not in {request.path for request in model.requests}
