-- skald init: writes a small project, from the files of interp/starter.

local exit = require "skald.toolkit.exit"
local json = require "skald.json"
local names = require "skald.names"
local style = require "skald.toolkit.style"
local system = require "skald.system"

local command = {}

---@return string? # the folder of annotations, where `make install` has put it
local function find_annotations()
  local program = system.real_path "/proc/self/exe"
  return program and system.real_path(program:match "^.*/" .. "../share/skald/lua")
end

---@param path string
---@param content string
local function write(path, content)
  for slash in path:gmatch "()/" do
    local made, problem = system.make_directory(path:sub(1, slash), true)
    if not made then exit.usage("cannot create %s: %s", path:sub(1, slash), problem) end
  end
  local file, problem = io.open(path, "wb")
  if file and file:write(content) and file:close() then return end
  exit.with(exit.TROUBLE, "cannot write %s", problem or path)
end

---@param _ Flags
---@param folder string
function command.init(_, folder)
  if folder == "" then exit.usage "name a folder, or . for this one" end
  local files, prefix = system.embedded "interp/starter/", folder:gsub("/*$", "/", 1)
  files[".gitignore"] = "skald.db*\n"
  files[".luarc.json"] = json.encode {
    ["runtime.version"] = "Lua 5.4",
    ["workspace.library"] = json.array {
      "${3rd}/busted/library",
      "${3rd}/luassert/library",
      (find_annotations()),
    },
  } .. "\n"
  for _, name in ipairs(names.sorted(files)) do
    if name:find "^%." and system.file_kind(prefix .. name) then files[name] = nil end
    if files[name] and system.file_kind(prefix .. name) then
      exit.usage("%s exists, so nothing was written", prefix .. name)
    end
  end
  for _, name in ipairs(names.sorted(files)) do
    write(prefix .. name, files[name])
    print(style.paint("dim", prefix .. name))
  end
  print(([[

next
  cd %s
  skald run order.lua --input @inputs/order.json
  skald verify order.lua
  skald test
  skald serve .]]):format(style.plain(style.quoted(folder))))
end

return command
