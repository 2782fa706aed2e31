-- skald completion: a script for a shell, made from skald.cli.commands.

local commands = require "skald.cli.commands"
local exit = require "skald.toolkit.exit"
local names = require "skald.names"
local style = require "skald.toolkit.style"

local command = {}

---@type table<string, fun(): string[]>
local SHELLS = {}

local BASH = [[
_skald() {
  local word=${COMP_WORDS[COMP_CWORD]} words=
  COMPREPLY=()
  case $COMP_CWORD:${COMP_WORDS[COMP_CWORD - 1]}:${COMP_WORDS[1]}:$word in
  1:*) words='%s' ;;
  2:completion:*) words='bash fish zsh' ;;
  2:dead-letters:*:r*) words=replay ;;
%s
  esac
  [ -z "$words" ] || COMPREPLY=($(compgen -W "$words" -- "$word"))
}
complete -o default -F _skald skald]]

function SHELLS.bash()
  local cases = {}
  for _, name in ipairs(names.sorted(commands.flags)) do
    local choices = commands.flags[name].choices
    cases[#cases + 1] = choices and ("  *:--%s:*) words='%s' ;;"):format(name, choices)
  end
  for _, each in ipairs(commands.all) do
    cases[#cases + 1] = ("  *:*:%s:-*) words='%s' ;;"):format(
      each.name,
      ((each.flags .. " help"):gsub("%S+", "--%0"))
    )
  end
  return {
    BASH:format(table.concat(names.sorted(commands.by_name), " "), table.concat(cases, "\n")),
  }
end

---@param words string
---@return string
local function for_zsh(words) return (words:gsub("[][:]", "\\%0")) end

function SHELLS.zsh()
  local lines = { "#compdef skald", "local -a all=(" }
  for _, each in ipairs(commands.all) do
    lines[#lines + 1] = "  " .. style.quoted(each.name .. ":" .. each.about)
  end
  lines[#lines + 1] =
    ")\n(( CURRENT == 2 )) && { _describe command all; return }\ncase $words[2] in"
  for _, each in ipairs(commands.all) do
    local specs = { "'*:file:_files'" }
    for name in each.flags:gmatch "%S+" do
      local flag = commands.flags[name]
      local value = flag.value
          and ":value:" .. (flag.choices and "(" .. flag.choices .. ")" or "_files")
        or ""
      specs[#specs + 1] = style.quoted(
        ("%s--%s[%s]%s"):format(flag.repeats and "*" or "", name, for_zsh(flag.about), value)
      )
    end
    lines[#lines + 1] = ("%s) _arguments %s ;;"):format(each.name, table.concat(specs, " "))
  end
  lines[#lines + 1] = "esac"
  return lines
end

function SHELLS.fish()
  local lines = {}
  for _, each in ipairs(commands.all) do
    lines[#lines + 1] = ("complete -c skald -f -n __fish_use_subcommand -a %s -d %s"):format(
      each.name,
      style.quoted(each.about)
    )
    for name in each.flags:gmatch "%S+" do
      local flag = commands.flags[name]
      lines[#lines + 1] = ("complete -c skald -n '__fish_seen_subcommand_from %s' -l %s%s -d %s"):format(
        each.name,
        name,
        flag.choices and " -xa " .. style.quoted(flag.choices) or flag.value and " -r" or "",
        style.quoted(flag.about)
      )
    end
  end
  return lines
end

---@param _ Flags
---@param shell string
function command.completion(_, shell)
  local make = SHELLS[shell] or exit.usage("unknown shell '%s'%s", shell, names.hint(shell, SHELLS))
  print(table.concat(make(), "\n"))
end

return command
