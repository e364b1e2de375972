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
  // The port hangs if an exception reaches it while the heap is locked.
  python.runPython(`
import micropython as _micropython
try:
    exec(open("_script.py").read())
finally:
    _micropython.heap_lock()
    while _micropython.heap_unlock() > 0:
        pass
`);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
for (const name of python.FS.readdir(".").filter((name) => !name.startsWith("."))) {
  writeFileSync(name, python.FS.readFile(name));
}
