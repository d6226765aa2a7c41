// The official TypeScript SDK's client, given only the server's address.
// It answers each line of stdin with one line of JSON: a tool's result, or the page that a member must open.
import { createInterface } from "node:readline";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

const [address, callback] = process.argv.slice(2);
const saved = {};
const authProvider = {
  redirectUrl: callback,
  clientMetadata: { client_name: "TypeScript SDK", redirect_uris: [callback] },
  clientInformation: () => saved.client,
  saveClientInformation: (client) => void (saved.client = client),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => void (saved.tokens = tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => void (saved.verifier = verifier),
  discoveryState: () => saved.discovery,
  saveDiscoveryState: (state) => void (saved.discovery = state),
  redirectToAuthorization: (url) => void (saved.page = url.href),
  invalidateCredentials: (what) => void delete saved[what],
};
let transport, client;

async function listMeetings(returnedTo) {
  if (returnedTo) await transport.finishAuth(new URL(returnedTo).searchParams);
  if (!client) {
    const fresh = new Client({ name: "audinote-test", version: "1" });
    transport = new StreamableHTTPClientTransport(new URL(address), { authProvider });
    await fresh.connect(transport);
    client = fresh;
  }
  return (await client.callTool({ name: "list_meetings", arguments: {} })).structuredContent;
}

for await (const line of createInterface({ input: process.stdin })) {
  try {
    console.log(JSON.stringify(await listMeetings(line)));
  } catch (error) {
    if (!(error instanceof UnauthorizedError)) throw error;
    console.log(JSON.stringify({ open: saved.page }));
  }
}
await client?.close();
