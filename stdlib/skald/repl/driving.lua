-- The verbs that start runs, follow them, and step through them.

local exit = require "skald.toolkit.exit"
local family = require "skald.toolkit.family"
local follow = require "skald.cli.follow"
local json = require "skald.json"
local names = require "skald.names"
local options = require "skald.options"
local pretty = require "skald.repl.pretty"
local runs = require "skald.repl.runs"
local session = require "skald.cli.session"
local style = require "skald.toolkit.style"
local target = require "skald.cli.target"
local typed = require "skald.repl.typed"

local driving = {}

local check_start = options.record {
  notify = options.string,
  key = function(value, site)
    if options.string(value, site):find "%c" then
      options.refuse(site, "cannot have control characters")
    end
    return value
  end,
}

local check_release = options.record { latest = options.boolean }

---@param client Session
---@param flags table?
---@return Session
local function with_flags(client, flags)
  return session.open(options.merge(flags, { session = client }))
end

---@param client Session
---@param run table
---@param seen integer?
---@return table
local function watch(client, run, seen)
  local was_stepping = run.stepping
  runs.adopt(follow(with_flags(client), { id = run.id, seen = seen, stepping = was_stepping }), run)
  if was_stepping then runs.add_stepping_view(run, client:events_of(run.id)) end
  return pretty.as_shown(run)
end

---Lets a paused run go on, with whatever its script says by now.
---@param client Session
---@param run table
---@param action "step"|"continue"
---@param given table? the user's options
---@param fields table?
---@return table
local function release(client, run, action, given, fields)
  if not runs.is_run(run) then exit.usage("call it on a run with a colon, as in r:%s()", action) end
  local seen = #client:events_of(run.id)
  local stays = check_release(given or {}, { label = action }).latest == false
  local path = ("/v1/runs/%s/%s"):format(run.id, action)
  local taken, problem = pcall(
    function()
      client:act(
        path,
        options.merge(fields, not stays and target.of(with_flags(client), run) or nil)
      )
    end
  )
  if not taken and type(problem) == "table" and not stays and run.next then
    problem.message = problem.message
      .. "\nwith { latest = false } it goes on with the code that it has"
  end
  if not taken then error(problem, 0) end
  return watch(client, run, seen)
end

---@param client Session
---@param globals table
---@param saga table the prompt's module
---@return table<string, function>
function driving.verbs(client, globals, saga)
  local verbs = {}

  ---@param what string|TypedSaga
  ---@return { name: string, bundle: string?, path: string? }
  local function resolve(what)
    if typed.is_saga(what) then
      return { name = what.name, bundle = typed.bundle(what, globals, saga) }
    end
    if type(what) ~= "string" then
      exit.usage("expected a saga's name, a script's path or a saga, not %s", options.show(what))
    end
    if not (what:find "%.lua$" or names.is_json(what)) then return { name = what } end
    return family.require_saga(what, client.settings.limits)
  end

  for verb, how in pairs {
    start = {},
    run = { follows = true },
    stepping = { follows = true, stepping = "true" },
  } do
    verbs[verb] = function(what, input, given)
      local script, starter =
        resolve(what), with_flags(client, check_start(given or {}, { label = verb }))
      local run = runs.adopt(
        starter:start(
          script,
          json.encode(input == nil and {} or input),
          { stepping = how.stepping }
        )
      )
      globals.last_run = run -- there even if Ctrl-C keeps it from being returned
      target.origins[run.id] = script.bundle
        and function() return resolve(script.path or typed.newest[script.name]).bundle end
      if not how.follows then return run end
      print(style.paint("bold", run.saga) .. " " .. style.paint("dim", run.id))
      return watch(client, run)
    end
  end

  function verbs.wait(run)
    return watch(
      client,
      runs.is_run(run) and run
        or runs.adopt((client:get("/v1/runs/" .. client:find_run(tostring(run)))))
    )
  end

  function verbs.step(run, given) return release(client, run, "step", given) end
  function verbs.continue(run, given) return release(client, run, "continue", given) end
  function verbs.fail(run, kind, given)
    return release(client, run, "step", given, { fail = kind or "rejected" })
  end
  return verbs
end

return driving
