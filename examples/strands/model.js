// Stands in for a language model. It knows nothing of the policy: it learns what to run from the
// refusal that it reads.

import { Model } from "@strands-agents/sdk";

/** The next tool call, or the final answer, given what the last tool said. */
function nextStep(said) {
  if (said?.startsWith("deployed")) return { answer: "It is on staging." };
  if (said === undefined || said.endsWith("exit status 0"))
    return { name: "deploy", input: { target: "staging" } };
  const advice = /Run `(.+?)` first/.exec(said);
  return advice ? { name: "shell", input: { command: advice[1] } } : { answer: "I am stuck." };
}

export class ScriptedModel extends Model {
  updateConfig() {}

  getConfig() {
    return { modelId: "scripted", contextWindowLimit: 100_000 };
  }

  async *stream(messages) {
    const result = messages.at(-1).content.find((block) => block.type === "toolResultBlock");
    const said = result?.content[0].text;
    if (said) console.log(`model reads: ${said}`);
    const { name, input, answer } =
      messages.length < 10 ? nextStep(said) : { answer: "I give up." };
    if (name) console.log(`model calls: ${name} ${JSON.stringify(input)}`);

    const start = name && { type: "toolUseStart", name, toolUseId: `call-${messages.length}` };
    const delta = name
      ? { type: "toolUseInputDelta", input: JSON.stringify(input) }
      : { type: "textDelta", text: answer };
    yield { type: "modelMessageStartEvent", role: "assistant" };
    yield { type: "modelContentBlockStartEvent", start };
    yield { type: "modelContentBlockDeltaEvent", delta };
    yield { type: "modelContentBlockStopEvent" };
    yield { type: "modelMessageStopEvent", stopReason: name ? "toolUse" : "endTurn" };
  }
}
