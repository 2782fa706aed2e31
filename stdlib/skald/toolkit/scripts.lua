-- Finds users' scripts on disk and gives each a trial load, so that a broken one is reported before
-- anything is opened or stored.

local exit = require "skald.toolkit.exit"
local json = require "skald.json"
local names = require "skald.names"
local sandbox = require "skald.sandbox"
local system = require "skald.system"

local scripts = {}

---@alias ScriptKind "saga"|"participant"|"hook"

---@class Script
---@field path string
---@field problem string? set instead of the rest if it does not load
---@field bundle string
---@field name string
---@field services string[]
---@field children string[] the sagas that it starts
---@field settings table? a participant's, for the service that it stands in for

---@param path string
---@return string folder
---@return string file
function scripts.split_path(path)
  local folder, file = path:match "^(.*)/([^/]*)$"
  return folder or ".", file or path
end

---@param path string
---@param verb string what the command would do with it
function scripts.require_file(path, verb)
  local kind, problem = system.file_kind(path)
  if kind == "file" then return end
  exit.usage("cannot %s %s: %s", verb, path, problem or "it is a folder, not a script")
end

---What --input gives. It reads one byte past the limit at most, which is enough to be refused.
---@param given string?
---@param limit integer
---@return string
function scripts.read_input(given, limit)
  if given ~= "-" and not (given or ""):find "^@" then return given or "{}" end
  local file, problem = io.stdin, nil
  if given ~= "-" then
    file, problem = io.open(given:sub(2), "rb")
  end
  if not file then exit.usage("cannot read the input: %s", problem) end
  local content, read_problem = file:read(limit + 1)
  return content or exit.usage("cannot read the input %s: %s", given, read_problem or "it is empty")
end

---@param folder string
---@param place Place in a bundle of that folder
---@return string
function scripts.locate(folder, place)
  return (("%s/%s:%d"):format(folder, place.file, place.line):gsub("^%./", ""))
end

---Errors name files as the bundle does; the user needs them from where they stand.
---@param problem string
---@param folder string
---@return string
local function with_folder(problem, folder)
  if folder == "." then return problem end
  local function qualify(before, file)
    return before
      .. (system.file_kind(folder .. "/" .. file) and folder .. "/" or "")
      .. file
      .. ":"
  end
  return (("\n" .. problem):gsub("(\n *)([^\n:]+):", qualify):sub(2))
end

---@param entries string? each ends with a NUL
---@return string[]
local function listed(entries)
  local list = {}
  for entry in (entries or ""):gmatch "[^\0]+" do
    list[#list + 1] = entry
  end
  return list
end

---@param folder string
---@return string # a JSON list of files
local function list_machines(folder)
  local files = json.array()
  for _, path in ipairs(system.list(folder) and scripts.list(folder, "saga") or {}) do
    files[#files + 1] = utf8.len(path) and names.is_json(path) and path:match "[^/]*$" or nil
  end
  return json.encode(files)
end

---A hook shares the lib/ of its sagas.
---@param path string
---@param kind ScriptKind?
---@return string folder that its bundle's names start from
---@return string file
function scripts.root_of(path, kind)
  local folder, file = scripts.split_path(path)
  if kind ~= "hook" then return folder, file end
  local above, hooks = scripts.split_path(folder == "." and system.real_path "." or folder)
  return above, hooks .. "/" .. file
end

---@param box Sandbox
---@param path string
---@param kind ScriptKind?
---@return Script
function scripts.load_into(box, path, kind)
  local folder, file = scripts.root_of(path, kind)
  local loaded, bundle, name, services, children, settings =
    box:call("gather", folder, file, names.is_json(file) and list_machines(folder) or nil)
  if not loaded then return { path = path, problem = with_folder(bundle, folder) } end
  return {
    path = path,
    bundle = bundle,
    name = name,
    services = listed(services),
    children = listed(children),
    settings = settings and json.decode(settings),
  }
end

---@param kind ScriptKind
---@param path string
---@param limits Limits
---@return Script
function scripts.load(kind, path, limits)
  local box <close> = sandbox.open(kind, limits)
  return scripts.load_into(box, path, kind)
end

---@param script Script
---@return string
function scripts.file_of(script) return (select(2, scripts.split_path(script.path))) end

---Stops the command if it is broken.
---@param path string
---@param limits Limits
---@return Script
function scripts.require_saga(path, limits)
  return scripts.require_sound({ scripts.load("saga", path, limits) })[1]
end

---The one script at `path`, or all those of the folder there. Stops the command if there is none.
---@param path string
---@param limits Limits
---@return Script[]
function scripts.load_sagas(path, limits)
  local found = system.file_kind(path) == "directory" and scripts.load_folder("saga", path, limits)
    or { scripts.load("saga", path, limits) }
  if not found[1] then
    exit.usage("there is no saga in %s: it has no *.lua file or Seata machine", path)
  end
  return found
end

---@type table<string, { signature: string?, is_machine: boolean }> by path
local looked_at = {}

---Other JSON may lie beside sagas, such as their inputs. An empty file may be in the middle of a save.
---@param path string
---@return boolean
local function is_machine(path)
  local signature = system.signature(path)
  if not looked_at[path] or looked_at[path].signature ~= signature then
    local file <close> = io.open(path, "rb")
    local text = (file and file:read "a" or "{}"):gsub("%z", "")
    local has_marks = text:find '"StartState"' or text:find '"States"' or text:find '"stateType"'
    looked_at[path] = { signature = signature, is_machine = has_marks ~= nil or not text:find "%S" }
  end
  return looked_at[path].is_machine
end

---Every *.lua directly in a folder, and for sagas every Seata machine. Hidden files are passed over.
---@param folder string
---@param kind ScriptKind
---@return string[] paths
function scripts.list(folder, kind)
  local files, problem = system.list(folder)
  if not files then exit.usage("cannot read the folder %s: %s", folder, problem) end
  local paths = {}
  for _, file in ipairs(files) do
    local path, extension = folder:gsub("/+$", "") .. "/" .. file, file:match "^[^.#].*%.(%a+)$"
    paths[#paths + 1] = (
      extension == "lua"
      or extension and names.is_json(file) and kind == "saga" and is_machine(path)
    )
        and path
      or nil
  end
  return paths
end

---@param kind ScriptKind
---@param script Script
---@param earlier Script
---@return string
function scripts.describe_duplicate(kind, script, earlier)
  return ("%s: %s '%s' is in %s already"):format(script.path, kind, script.name, earlier.path)
end

---@param kind ScriptKind
---@param folder string
---@param limits Limits
---@return Script[]
function scripts.load_folder(kind, folder, limits)
  local found, by_name = {}, {}
  for i, path in ipairs(scripts.list(folder, kind)) do
    local script = scripts.load(kind, path, limits)
    if by_name[script.name] then
      script.problem = scripts.describe_duplicate(kind, script, by_name[script.name])
    elseif script.name then
      by_name[script.name] = script
    end
    found[i] = script
  end
  return found
end

---@param folder string? of sagas
---@return string? # its folder of hooks, if it has one
local function hooks_folder(folder)
  local hooks = folder and (folder:gsub("/+$", "") .. "/hooks"):gsub("^%./", "")
  return hooks and system.file_kind(hooks) == "directory" and hooks or nil
end

---@param chosen Settings
---@return Script[]
function scripts.load_hooks(chosen)
  local folder = hooks_folder(chosen.folder)
  return folder and scripts.load_folder("hook", folder, chosen.limits) or {}
end

---@param found Script[]
---@return Script[] # the same, unless one is broken
function scripts.require_sound(found)
  local problems = {}
  for _, script in ipairs(found) do
    problems[#problems + 1] = script.problem
  end
  if problems[1] then exit.usage("%s", table.concat(problems, "\n")) end
  return found
end

return scripts
