-- help() at the prompt.

local commands = require "skald.cli.commands"
local exit = require "skald.toolkit.exit"
local names = require "skald.names"

local OVERVIEW = [[
This is Lua. A run can be given as itself, its id or its business key; options go in a last table.

  r = run("payment", { ... })      run a saga, with a live trace; then r.status, r.output
  r = start("payment", { ... })    the same, but return at once; r:wait() follows it
                                   options: key, notify. The saga may be a "file.lua", or typed here
  runs { status = "stuck" }        show(r)   dead_letters()   services()   versions("payment")
  retry(r, { latest = true })      skip(r, { reason = "..." })   cancel(r)   migrate(r)
  signal(r, "approved", { ... })   with a payload; then options: key
  compensate(r)                    roll back a completed run
  reload()   rollback("payment")   deploy("file.lua")   check("sagas")
  graph("file.lua")   verify("file.lua")
  pause("channel")   resume("channel")   dead_letters("replay", { rate = 50 })
  backup("copy.db")   prune { older_than = "90d" }
  service("orders"):get("/_state") call a service by hand

  r = stepping("payment", { ... }) pause before each action and compensator
  r.next   r.ctx   r.last          what comes next, what it will see, the last request and reply
  r:step()   r:continue()          go on by one, or to the end; with the newest code
  r:fail("timeout")                go on by one, and make its call fail so

_ is the last value, and last_run the last run started. Tab completes, Ctrl-C stops a loop or a wait,
and Ctrl-D or exit() leaves. help("retry") lists a verb's options.]]

local ONLY_IN_OVERVIEW =
  " run start wait stepping step fail continue signal service saga exit help "

---@param name string?
return function(name)
  if type(name) ~= "string" or ONLY_IN_OVERVIEW:find(" " .. name .. " ", 1, true) then
    return print(OVERVIEW)
  end
  local command = commands.by_name[name:gsub("_", "-")]
    or exit.usage("there is no help on '%s'%s", name, names.hint(name, commands.by_name))
  print(("%s(%s): %s"):format(name, command.operands:gsub(" ", ", "), command.about))
  for flag in command.flags:gmatch "%S+" do
    if commands.is_for_the_repl(command, flag) then
      print(("  %-10s %s"):format(flag:gsub("-", "_"), commands.flags[flag].about))
    end
  end
end
