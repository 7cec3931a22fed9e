// An app that goes through a tool loop with the SDK that its input names, as in "gemini streamed".
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { clients as others } from "./clients.mjs";

const openai = new OpenAI();
const anthropic = new Anthropic();

const clients = {
  ...others,
  async openai(content, stream) {
    const weather = { name: "weather", description: "", parameters: { type: "object" }, function: () => "sunny" };
    const tools = [{ type: "function", function: weather }];
    const request = { model: "m", messages: [{ role: "user", content }], tools, stream };
    if (stream) request.stream_options = { include_usage: true };
    return openai.chat.completions.runTools(request).finalContent();
  },
  async anthropic(content, stream) {
    const ask = (...more) => {
      const tools = [{ name: "weather", input_schema: { type: "object" } }];
      const request = { model: "m", max_tokens: 100, messages: [{ role: "user", content }, ...more], tools };
      return stream ? anthropic.messages.stream(request).finalMessage() : anthropic.messages.create(request);
    };
    const first = await ask();
    const result = { type: "tool_result", tool_use_id: first.content[0].id, content: "sunny" };
    const second = await ask({ role: "assistant", content: first.content }, { role: "user", content: [result] });
    return second.content[0].text;
  },
};

export async function answer(input) {
  const [name, mode] = input.split(" ");
  return String(await clients[name](input, mode === "streamed"));
}
