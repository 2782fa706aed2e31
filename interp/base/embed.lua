-- usage: lua5.4 embed.lua FOLDER FILE...
-- Prints the C table of embedded.h, whose files the compiler reads. The stdlib goes in as bytecode, by
-- way of the folder, since parsing it would be half of a command's start.

local folder = table.remove(arg, 1)

---@param path string
---@return string
local function read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read "a"
end

---@param path string
---@param module string
---@return string path
local function compile(path, module)
  local compiled = ("%s/%s.luac"):format(folder, module)
  local file <close> = assert(io.open(compiled, "wb"))
  -- Tracebacks tell our frames from the user's by the "=".
  assert(file:write(string.dump(assert(load(read(path), ("=[%s]"):format(module))))))
  return compiled
end

local rows = {}
print '#include "base/embedded.h"'
for number, path in ipairs(arg) do
  local stem = path:match "^stdlib/(.*)%.lua$"
  local content = stem and compile(path, (stem:gsub("/init$", ""):gsub("/", "."))) or path
  local name = "file_" .. number
  print(('static const unsigned char %s[] = {\n#embed "%s" suffix(,)\n0};'):format(name, content))
  rows[number] = ('{"%s", {(const char *)%s, sizeof %s - 1}},'):format(path, name, name)
end
print(("const EmbeddedFile EMBEDDED_FILES[] = {\n%s\n{}};"):format(table.concat(rows, "\n")))
