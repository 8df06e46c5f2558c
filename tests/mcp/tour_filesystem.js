// tour_filesystem.js TARGET...: works in the folder "files" through server-filesystem, and prints
// the results.
import { newClient, transportTo } from "./handshake.js";

const path = "files/notes/a.txt";
const CALLS = {
  create_directory: { path: "files/notes" },
  write_file: { path, content: "one\ntwo é\n".repeat(20000) + "end\n" },
  edit_file: { path, edits: [{ oldText: "end", newText: "more" }] },
  read_text_file: { path },
  move_file: { source: path, destination: "files/b.txt" },
  directory_tree: { path: "files" },
  read_media_file: { path: "files/b.txt" },
  list_directory: { path: "/etc" },
};

const client = newClient();
await client.connect(transportTo(process.argv.slice(2)));
const seen = { tools: await client.listTools() };
for (const [name, args] of Object.entries(CALLS)) {
  seen[name] = await client.callTool({ name, arguments: args });
}
await client.close();
console.log(JSON.stringify(seen));
