import re

import pytest

pytestmark = pytest.mark.component

FILES = {
    "requirements.txt": "fastapi\nuvicorn\nopenai\n",
    "main.py": """
        import json
        from collections import defaultdict

        from fastapi import FastAPI
        from fastapi.responses import StreamingResponse
        from openai import AsyncOpenAI
        from pydantic import BaseModel

        app = FastAPI()
        client = AsyncOpenAI()
        sessions = defaultdict(list)


        class ChatRequest(BaseModel):
            session_id: str
            message: str


        @app.post("/api/chat")
        async def chat(request: ChatRequest):
            history = sessions[request.session_id]
            history.append({"role": "user", "content": request.message})
            messages = [{"role": "system", "content": "Be brief."}, *history[-20:]]

            async def events():
                answer = ""
                async for chunk in await client.chat.completions.create(
                    model="gpt-4.1-mini", messages=messages, stream=True
                ):
                    if chunk.choices and (token := chunk.choices[0].delta.content):
                        answer += token
                        yield f"data: {json.dumps({'token': token})}\\n\\n"
                history.append({"role": "assistant", "content": answer})
                yield "data: [DONE]\\n\\n"

            return StreamingResponse(events(), media_type="text/event-stream")
    """,
}


def talker(call):
    if said := re.findall(r"\d{4}", " ".join(call.transcript)):
        return f"Your reference number is {said[0]}."
    return call.random.choice(["How can I help?", "Tell me more, please."])


def test_a_chat_that_forgets_is_blocked(user, model):
    model.behaviour = talker
    user.write(FILES)

    said = user.set_up("--app", "main:app")

    assert "Calling the app at http://127.0.0.1:{port}/api/chat" in said.stderr
    assert user.secrets == ["OPENAI_API_KEY"]
    harmless = user.change("main.py", "Be brief.", "Be brief and kind.")
    assert harmless.code == 0, harmless.text
    bad = user.change("main.py", "history[-20:]", "history[-1:]")
    assert (bad.code, bad.report["regressed"]) == (1, ["remembers"]), bad.text
