-- A bundle is a script with every module that it requires, as JSON: {"files":{...},"main":"..."}.
-- Its hash is the version. `require` works only while the script loads, so the bundle is complete.
-- One that is run without being deployed also has `sagas`: the bundles of its children, by name.

local environment = require "skald.sandbox.environment"
local json = require "skald.json"
local names = require "skald.names"
local source = require "skald.source"

local bundle = {}

---@alias FileReader fun(name: string): string?, string?

---@param name string
---@param read FileReader
---@return string file
---@return string text
local function find_module(name, read)
  local stem = name:gsub("%.", "/"):gsub("^/*lib/", "")
  for _, file in ipairs { "lib/" .. stem .. ".lua", "lib/" .. stem .. "/init.lua" } do
    local text = read(file)
    if text then return file, text end
  end
  error(("module '%s' not found: there is no lib/%s.lua"):format(name, stem), 0)
end

---Runs a script and returns what it does.
---@param main string
---@param read FileReader
---@param print function
---@param machines fun(): string[] the JSON files beside it
---@return any
local function run(main, read, print, machines)
  local modules, loading, finished, globals = {}, {}, false, nil

  ---@param name string
  ---@return any
  local function require_module(name)
    if name == "saga" or name == "saga.slip" then return (require(name)) end
    if modules[name] ~= nil then return modules[name] end
    if type(name) ~= "string" then error("require needs a module's name", 0) end
    if finished then
      error(("require '%s' must be at the top of the script, outside any function"):format(name), 0)
    end
    local file, text = find_module(name, read)
    if loading[file] then error(("module '%s' requires itself"):format(name), 0) end
    loading[file] = true
    local module = source.compile(file, text, globals)(name)
    if module == nil then
      error(("%s:1: the module returns nothing; is it empty or cut short?"):format(file), 0)
    end
    modules[name], loading[file] = module, nil
    return modules[name]
  end

  local relax
  globals, relax = environment.new { require = require_module, print = print }
  local text, problem = read(main)
  local folder = {
    main = main,
    read = read,
    machines = machines,
    keep = source.keep,
    require = require_module,
    globals = globals,
  }
  if not text then error(problem, 0) end
  local result = names.is_json(main) and require("saga.seata").load(folder, text)
    or source.compile(main, text, globals)()
  finished = true
  relax()
  return result
end

---Runs a script from disk.
---@param folder string
---@param main string
---@param print function
---@param machines string? a JSON list of the folder's Seata files
---@return any result
---@return string bundle
function bundle.gather(folder, main, print, machines)
  local function read(name) return source.read(folder .. "/" .. name) end
  local result = run(main, read, print, function() return json.decode(machines or "[]") end)
  return result, json.encode { main = main, files = source.files }
end

---Runs a script from its bundle.
---@param text string
---@param print function
---@return any result
---@return string main
---@return table<string, table>? sagas
function bundle.run(text, print)
  local stored = json.decode(text)
  if type(stored) ~= "table" or type(stored.files) ~= "table" or not stored.files[stored.main] then
    error("this is not a bundle of source", 0)
  end
  local function machines()
    local files = {}
    for _, name in ipairs(names.sorted(stored.files)) do
      files[#files + 1] = names.is_json(name) and name or nil
    end
    return files
  end
  return run(stored.main, function(name) return stored.files[name] end, print, machines),
    stored.main,
    stored.sagas
end

return bundle
