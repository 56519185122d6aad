// A worker thread's entry point. It runs one job at a time, and blocks whenever the script waits.
import { parentPort, receiveMessageOnPort, workerData } from "node:worker_threads";
import { Exchange } from "./exchange";
import { Machine } from "./machine";
import type { FromThread, Job, ThreadData } from "./protocol";

const { assets, bell } = workerData as ThreadData;
const machine = new Machine(assets);

function send(message: FromThread): void {
  parentPort!.postMessage(message);
}

function receive<Message>(): Message {
  for (;;) {
    const received = receiveMessageOnPort(parentPort!);
    if (received) return received.message as Message;
    Atomics.wait(bell, 0, 0);
    Atomics.store(bell, 0, 0);
  }
}

async function serve(): Promise<never> {
  for (;;) {
    const job = receive<Job>();
    const exchange = new Exchange({ send, receive }, job);
    exchange.finish(await machine.run(job, exchange, () => send({ type: "started" })));
  }
}

void serve();
