import re

import pytest

pytestmark = pytest.mark.component

FILES = {
    "requirements.txt": "langgraph\nlangchain-openai\n",
    "kb/returns.md": "You can return an item within 30 days of its delivery.\n",
    "kb/shipping.md": "Shipping is free for orders over $75.\n",
    "assistant/__init__.py": "",
    "assistant/graph.py": """
        from pathlib import Path

        from langchain_core.documents import Document
        from langchain_core.messages import SystemMessage
        from langchain_openai import ChatOpenAI, OpenAIEmbeddings
        from langgraph.checkpoint.memory import MemorySaver
        from langgraph.graph import START, MessagesState, StateGraph

        llm = ChatOpenAI(model="gpt-4.1-mini")
        embeddings = OpenAIEmbeddings(model="text-embedding-3-small", check_embedding_ctx_length=False)
        files = sorted((Path(__file__).parents[1] / "kb").glob("*.md"))
        pages = [Document(file.read_text(), metadata={"source": file.name}) for file in files]
        vectors = embeddings.embed_documents([page.page_content for page in pages])


        class State(MessagesState):
            context: list[Document]


        def retrieve(state: State):
            query = embeddings.embed_query(state["messages"][-1].content)
            scores = [sum(a * b for a, b in zip(query, vector)) for vector in vectors]
            return {"context": [pages[scores.index(max(scores))]]}


        def generate(state: State):
            context = "\\n".join(page.page_content for page in state["context"])
            system = SystemMessage(f"You are a shop's assistant. Context: {context}")
            return {"messages": [llm.invoke([system, *state["messages"]])]}


        builder = StateGraph(State)
        builder.add_node("retrieve", retrieve)
        builder.add_node("generate", generate)
        builder.add_edge(START, "retrieve")
        builder.add_edge("retrieve", "generate")
        graph = builder.compile(checkpointer=MemorySaver())
    """,
}
QUESTIONS = ["How many days can you give me to return an item?", "Is shipping free for orders?"]


def reader(call):
    if call.api == "embeddings":
        return ""
    if "reference" in call.text:
        said = re.findall(r"\d{4}", " ".join(call.transcript))
        return f"Your reference number is {said[0]}." if said else "You haven't told me."
    opening = call.random.choice(["Sure!", "Happy to help.", "Good question."])
    return f"{opening} {call.system.partition('Context: ')[2] or 'I could not find that.'}"


def test_a_search_that_loses_the_facts_is_blocked(user, model):
    model.behaviour = reader
    user.write(FILES)
    assert "--app assistant.graph:graph" in user.init().stderr

    user.set_up("--app", "assistant.graph:graph", "--input", QUESTIONS[0], "--input", QUESTIONS[1])

    expected = {name: case["expected"] for name, case in user.cases.items() if "expected" in case}
    assert expected == {"example_1": "30", "example_2": "75", "remembers": "4817"}
    assert user.secrets == ["OPENAI_API_KEY"]
    harmless = user.change("assistant/graph.py", "a shop's assistant", "a friendly assistant")
    assert harmless.code == 0, harmless.text
    bad = user.change("assistant/graph.py", "page.page_content for", "page.page_content[:20] for")
    assert (bad.code, bad.report["regressed"]) == (1, ["example_1", "example_2"]), bad.text
