-- skald man: the manual page, in roff, made from skald.cli.commands.

local commands = require "skald.cli.commands"
local names = require "skald.names"
local system = require "skald.system"

local command = {}

local OPENING = [[
.TH SKALD 1 "" "skald %s" "User Commands"
.SH NAME
skald \- run sagas: flows across services in which every step can be taken back
.SH SYNOPSIS
.B skald
.I command
.RI [ flags ]
.SH DESCRIPTION
A saga is a Lua script that declares steps and their compensators.
Skald records each step before it sends the next, and after a crash goes on from that record.
The whole manual is in
.IR share/doc/skald ,
under the prefix that Skald is installed in.
.SH COMMANDS]]

local CLOSING = [[
.SH EXIT STATUS
0 is success. 1 is a run that was compensated, or a finding. 2 is bad usage or input, and nothing was
stored. 3 is a run that is stuck. 4 is a failure of the store or the server.
.SH ENVIRONMENT
.TP
.B SKALD_DB
The default of \-\-db.
.TP
.B SKALD_TOKEN
The bearer token of a server, and of commands with \-\-server.
.TP
.B SKALD_CLIENT_TOKEN
A second one, which can only start, signal and read.
.TP
.B NO_COLOR
Turns colour off.
.SH FILES
.TP
.I skald.conf
The settings, beside the sagas.
.TP
.I skald.db
The database.]]

---@param words string
---@return string
local function roff(words)
  return "\\&" .. words:gsub("[\\'-]", { ["\\"] = "\\e", ["-"] = "\\-", ["'"] = "\\(aq" })
end

---@param each Command
local function print_command(each)
  print(".SS " .. roff((each.name .. " " .. each.operands):match "^(.*%S)"))
  print(
    roff(each.about:gsub("^.", string.upper) .. "." .. (each.notes and " " .. each.notes or ""))
  )
  if each.flags ~= "" then
    print(
      ".PP\n.na\n.nh\n" .. roff("Flags: " .. each.flags:gsub("%S+", "--%0")) .. "\n.br\n.hy\n.ad"
    )
  end
  print ".PP\n.RS\n.EX"
  for _, example in ipairs(each.examples) do
    print(roff(example))
  end
  print ".EE\n.RE"
end

function command.man()
  print(OPENING:format(system.version))
  for _, each in ipairs(commands.all) do
    print_command(each)
  end
  print ".SH FLAGS"
  for _, name in ipairs(names.sorted(commands.flags)) do
    local flag = commands.flags[name]
    print(
      (".TP\n\\fB%s\\fR%s\n%s"):format(
        roff("--" .. name),
        flag.value and " " .. roff(flag.value) or "",
        roff(flag.about)
      )
    )
  end
  print(CLOSING)
end

return command
