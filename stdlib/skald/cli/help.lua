-- The texts of --help, made from skald.cli.commands.

local commands = require "skald.cli.commands"

local help = {}

---@return string[]
local function overview()
  local lines = {
    "Skald runs sagas: flows across services in which every step can be taken back.",
    "",
    "usage: skald COMMAND [flags]",
    "",
  }
  for _, command in ipairs(commands.all) do
    lines[#lines + 1] = ("  %-27s %s"):format(
      command.name .. " " .. command.operands,
      command.about
    )
  end
  lines[#lines + 1] = "\nexamples:"
  for i = 1, 3 do
    lines[#lines + 1] = "  " .. commands.all[i].examples[1]
  end
  lines[#lines + 1] =
    "\n'skald COMMAND --help' lists a command's flags; 'skald --version' prints the version."
  return lines
end

---@param command Command
---@return string[]
local function details(command)
  local usage = ("usage: skald %s %s [flags]")
    :format(command.name, command.operands)
    :gsub("  ", " ")
  local lines = { usage, "", command.about:gsub("^.", string.upper) .. "." }
  lines[#lines + 1] = command.notes
  lines[#lines + 1] = "\nflags:"
  for name in command.flags:gmatch "%S+" do
    local flag = commands.flags[name]
    lines[#lines + 1] = ("  %-24s %s"):format("--" .. name .. " " .. (flag.value or ""), flag.about)
  end
  lines[#lines + 1] = "\nexamples:\n  " .. table.concat(command.examples, "\n  ")
  return lines
end

---@param name string? a command
---@return string
function help.text(name)
  return table.concat(name and details(commands.by_name[name]) or overview(), "\n")
end

return help
