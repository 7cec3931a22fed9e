// Goes through a tool loop with each of Node's SDKs, and prints what they read.
import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { BedrockRuntimeClient, ConverseCommand, ConverseStreamCommand } from "@aws-sdk/client-bedrock-runtime";
import { GoogleGenAI } from "@google/genai";
import { generateText, stepCountIs, streamText } from "ai";
import { z } from "zod";

const system = "Be brief.";
const google = new GoogleGenAI({});
const bedrock = new BedrockRuntimeClient({ maxAttempts: 1 });
globalThis.AI_SDK_LOG_WARNINGS = false;

const withAiSdk = (model) => async (prompt, stream) => {
  const tools = { weather: { inputSchema: z.object({ city: z.string() }), execute: () => "sunny" } };
  const request = { model, system, prompt, tools, stopWhen: stepCountIs(2), maxRetries: 0, onError() {} };
  const result = stream ? streamText(request) : await generateText(request);
  for await (const part of stream ? result.fullStream : []) if (part.type === "error") throw part.error;
  const [first, { text, usage }] = await result.steps;
  return [first.toolCalls[0].input, text, usage.raw.prompt_tokens ?? usage.raw.input_tokens, usage.outputTokens];
};

async function gemini(text, stream) {
  const ask = async (...more) => {
    const config = { systemInstruction: system, tools: [{ functionDeclarations: [{ name: "weather" }] }] };
    const request = { model: "m", contents: [{ role: "user", parts: [{ text }] }, ...more], config };
    const { generateContent, generateContentStream } = google.models;
    return stream ? Array.fromAsync(await generateContentStream(request)) : [await generateContent(request)];
  };
  const [first] = await ask();
  const result = { functionResponse: { name: "weather", response: { output: "sunny" } } };
  const chunks = await ask(first.candidates[0].content, { role: "user", parts: [result] });
  const usage = chunks.at(-1).usageMetadata;
  const answer = chunks.map((chunk) => chunk.text).join("");
  return [first.functionCalls[0].args, answer, usage.promptTokenCount, usage.candidatesTokenCount];
}

async function converse(text, stream) {
  const ask = async (...more) => {
    const toolConfig = { tools: [{ toolSpec: { name: "weather", inputSchema: { json: {} } } }] };
    const messages = [{ role: "user", content: [{ text }] }, ...more];
    const request = { modelId: "m:0", system: [{ text: system }], messages, toolConfig };
    const reply = await bedrock.send(new (stream ? ConverseStreamCommand : ConverseCommand)(request));
    if (!stream) return [reply.output.message.content[0], reply.usage];
    const events = (await Array.fromAsync(reply.stream)).flatMap(Object.values);
    const joined = events.map(({ delta }) => delta?.text ?? delta?.toolUse.input ?? "").join("");
    const use = events[1].start?.toolUse;
    return [use ? { toolUse: { ...use, input: JSON.parse(joined) } } : { text: joined }, events.at(-1).usage];
  };
  const [asked] = await ask();
  const result = { toolResult: { toolUseId: asked.toolUse.toolUseId, content: [{ text: "sunny" }] } };
  const [block, usage] = await ask({ role: "assistant", content: [asked] }, { role: "user", content: [result] });
  return [asked.toolUse.input, block.text, usage.inputTokens, usage.outputTokens];
}

export const clients = {
  chat: withAiSdk(openai.chat("m")),
  responses: withAiSdk(openai("m")),
  messages: withAiSdk(anthropic("m")),
  gemini,
  converse,
};
// Such an error would be this script's own, after the SDK took a faulty reply for a sound one.
const ours = (error) => /of undefined|not iterable/.test(error.message);
const describe = (error) =>
  `${ours(error) ? "missed" : "raised"} ${error.name} ${error.statusCode ?? error.status} ${error.message}`;
if (import.meta.main) {
  const seen = {};
  for (const [name, client] of Object.entries(clients)) {
    for (const mode of ["whole", "streamed"]) {
      const outcomes = {};
      for (const text of ["Weather?", "429", "error", "cut", "hang up"]) {
        outcomes[text] = await client(text, mode === "streamed").catch(describe);
      }
      seen[`${name} ${mode}`] = outcomes;
    }
  }
  console.log(JSON.stringify(seen));
  bedrock.destroy();
}
