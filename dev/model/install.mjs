// Fetches the servers and the model into .cache/model/. Each step is skipped once it has finished.
import { createWriteStream, existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { cache } from "../paths.mjs";
import { findProgram, run, SetupError } from "../programs.mjs";

export const folder = join(cache, "model");
export const versions = { "llama.cpp": "9222", ollama: "0.24.0" };

/** The best first. One that cannot be had gives way to the next. */
const candidates = [
  "Qwen/Qwen2.5-0.5B-Instruct",
  "HuggingFaceTB/SmolLM2-360M-Instruct",
  "HuggingFaceTB/SmolLM2-135M-Instruct",
];
const modelFiles = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"];
const stepLimitMs = 15 * 60_000;

/** Gives the path of the program. Each package has its own folder, since the two bring clashing builds of ggml. */
export function install(name, program) {
  const prefix = join(folder, `${name}-${versions[name]}`);
  const finished = join(prefix, "installed");
  if (!existsSync(finished)) {
    const installer = findProgram(
      ["micromamba", "mamba", "conda"],
      [process.env.MAMBA_EXE, process.env.CONDA_EXE],
    );
    if (!installer) throw new SetupError(`Installing ${name} needs micromamba, mamba or conda.`);
    console.log(`Installing ${name} from conda-forge into .cache/model/…`);
    rmSync(prefix, { recursive: true, force: true });
    const mamba = join(folder, "mamba");
    const from = ["--override-channels", "-c", "conda-forge", `${name}=${versions[name]}=cpu*`];
    run(installer, ["create", "-y", "-q", "-p", prefix, ...from], {
      env: { ...process.env, MAMBA_ROOT_PREFIX: mamba, CONDA_PKGS_DIRS: join(mamba, "pkgs") },
      timeout: stepLimitMs,
    });
    writeFileSync(finished, "");
  }
  return join(prefix, "bin", program);
}

/** Gives the model's name and the folder of its safetensors. */
export async function downloadModel() {
  const models = candidates.map((name) => ({ name, weights: join(folder, basename(name)) }));
  const present = models.find(({ weights }) => existsSync(weights));
  if (present) return present;
  for (const model of models) {
    try {
      await download(model);
      return model;
    } catch (error) {
      console.log(`${model.name} could not be downloaded: ${error.cause?.message ?? error.message}`);
    }
  }
  throw new SetupError("No model could be downloaded from huggingface.co.");
}

async function download({ name, weights }) {
  const partial = join(folder, "partial");
  mkdirSync(partial, { recursive: true });
  const signal = AbortSignal.timeout(stepLimitMs);
  for (const file of modelFiles) {
    const response = await fetch(`https://huggingface.co/${name}/resolve/main/${file}`, { signal });
    if (!response.ok) throw new Error(`${file} answered ${response.status}`);
    await pipeline(response.body, createWriteStream(join(partial, file)));
  }
  renameSync(partial, weights);
}
