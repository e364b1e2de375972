// Runs _script.py on the WebAssembly port, with the current folder copied in and back out.
import { readFileSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const { loadMicroPython } = await import(pathToFileURL(process.argv[2]));
const python = await loadMicroPython({ heapsize: 16 << 20 });

python.FS.mkdir("/board");
python.FS.chdir("/board");
for (const name of readdirSync(".").filter((name) => statSync(name).isFile())) {
  python.FS.writeFile(name, readFileSync(name));
}
try {
  python.runPython(readFileSync("_script.py", "utf8"));
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
for (const name of python.FS.readdir(".").filter((name) => !name.startsWith("."))) {
  writeFileSync(name, python.FS.readFile(name));
}
