-- Parses the command line against skald.cli.commands. Flags may stand anywhere.

local commands = require "skald.cli.commands"
local exit = require "skald.toolkit.exit"
local names = require "skald.names"
local text = require "skald.text"

local arguments = {}

---@alias Flags table<string, string|string[]|true|Session> the REPL adds its `session`

local SHORT = { ["-h"] = "--help", ["-V"] = "--version" }

---@param words string[]
---@return string[] operands
---@return Flags
local function split(words)
  local operands, flags, i = {}, {}, 1
  while words[i] and words[i] ~= "--" do
    local name, equals, value = (SHORT[words[i]] or words[i]):match "^%-%-?([^=]+)(=?)(.*)$"
    local flag = commands.flags[name]
    if not name or words[i]:find "^%-%d" then -- a negative number
      operands[#operands + 1] = words[i]
    elseif not flag then
      exit.usage("unknown flag --%s%s", name, names.hint(name, commands.flags, "--"))
    elseif not flag.value then
      flags[name] = equals == "" or exit.usage("--%s takes no value", name)
    else
      if equals == "" then
        i, value = i + 1, words[i + 1]
      end
      if (value or "") == "" then exit.usage("--%s needs a value: %s", name, flag.value) end
      if flags[name] and not flag.repeats then exit.usage("--%s is given twice", name) end
      flags[name] = flag.repeats and { value, table.unpack(flags[name] or {}) } or value
    end
    i = i + 1
  end
  return table.move(words, i + 1, #words, #operands + 1, operands), flags
end

---@param command Command
---@param operands string[]
---@param flags Flags
function arguments.check(command, operands, flags)
  for _, name in ipairs(names.sorted(flags)) do
    if not (" " .. command.flags .. " "):find(" " .. name .. " ", 1, true) then
      exit.usage("'%s' does not take --%s; see: skald %s --help", command.name, name, command.name)
    end
  end
  if flags.key and (#flags.key > 255 or flags.key:find "%c" or not utf8.len(flags.key)) then
    exit.usage "--key takes 1 to 255 bytes of UTF-8 with no control characters"
  end
  local _, most = command.operands:gsub("%S+", "")
  local _, optional = command.operands:gsub("%[", "")
  if command.operands:find "%.%.%.%]$" then return end
  if #operands > most or #operands < most - optional then
    local problem = #operands > most and ("'%s' is one word too many"):format(operands[most + 1])
      or command.operands .. " is missing"
    exit.usage("%s; usage: skald %s %s", problem, command.name, command.operands)
  end
end

---@param flags Flags
---@param name string
---@param least integer
---@return integer? # nil if the flag is not given
function arguments.count(flags, name, least)
  local count = flags[name] and math.tointeger(tonumber(flags[name]))
  if not flags[name] or count and count >= least then return count end
  return exit.usage("--%s takes a whole number from %d, not '%s'", name, least, flags[name])
end

---@param flags Flags
---@param name string
---@return integer? # milliseconds, or nil if the flag is not given
function arguments.duration(flags, name)
  local duration = flags[name] and text.duration(flags[name])
  if not flags[name] or duration and duration > 0 then return duration end
  return exit.usage("--%s takes a duration such as 500ms or 30s, not '%s'", name, flags[name])
end

---@param flags Flags
---@return number? # a second, or nil if --rate is not given
function arguments.rate(flags)
  local rate = flags.rate and tonumber(flags.rate)
  if not flags.rate or rate and rate >= 0.001 then return rate end
  return exit.usage("--rate takes a number from 0.001, not '%s'", flags.rate)
end

---@param words string[]
---@return string? command
---@return string[] operands
---@return Flags
function arguments.parse(words)
  local operands, flags = split(words)
  local name = table.remove(operands, 1)
  if name == "help" then
    flags.help, name = true, operands[1]
  end
  if name and not commands.by_name[name] then
    exit.usage("unknown command '%s'%s", name, names.hint(name, commands.by_name))
  end
  if name and not flags.help and not flags.version then
    arguments.check(commands.by_name[name], operands, flags)
  end
  return name, operands, flags
end

return arguments
