-- skald drill: scenarios under load against real participants, from an engine and a database of its own.

local arguments = require "skald.cli.arguments"
local drill = require "skald.drill"
local exit = require "skald.toolkit.exit"
local family = require "skald.toolkit.family"
local hosting = require "skald.cli.hosting"
local json = require "skald.json"
local names = require "skald.names"
local plans = require "skald.drill.plan"
local report = require "skald.drill.report"
local requests = require "skald.toolkit.requests"
local session = require "skald.cli.session"
local style = require "skald.toolkit.style"
local subject_module = require "skald.rig.subject"
local system = require "skald.system"
local text = require "skald.text"
local url = require "skald.url"

local command = {}

local DEFAULT_RUNS, DEFAULT_CONCURRENCY, MOST_AT_ONCE = 10, 10, 10000
local DEFAULT_DELAY_MS, DEFAULT_PATIENCE_MS = 30000, 120000

---@param flags Flags
---@return Pace
local function read_pace(flags)
  local rate, duration = arguments.rate(flags), arguments.duration(flags, "duration")
  return {
    rate = rate,
    duration = duration,
    runs = arguments.count(flags, "runs", 1) or not duration and DEFAULT_RUNS or nil,
    concurrency = math.min(
      arguments.count(flags, "concurrency", 1) or rate and MOST_AT_ONCE or DEFAULT_CONCURRENCY,
      MOST_AT_ONCE
    ),
    patience = arguments.duration(flags, "patience") or DEFAULT_PATIENCE_MS,
  }
end

---@param subject Subject
---@param own Hosting
---@return { name: string, url: string, is_hosted: boolean }[]
local function list_targets(subject, own)
  local is_used, is_hosted, targets =
    { [subject.settings.alerts.service or ""] = true }, {}, json.array()
  for _, name in ipairs(subject:services()) do
    is_used[name] = true
  end
  for _, script in ipairs(own.participants) do
    is_hosted[script.name] = not subject.settings.flagged[script.name]
  end
  for _, name in ipairs(names.sorted(own.services)) do
    local address = own.services[name].url:match "^%a+://[^/]*":gsub("//.*@", "//") -- the rest may be secret
    targets[#targets + 1] = is_used[name]
        and { name = name, url = address, is_hosted = is_hosted[name] or false }
      or nil
    own.services[name].breaker_failures = 0 -- injected failures would open it
    if not is_used[name] and not is_hosted[name] then own.services[name] = nil end
  end
  return targets
end

---@param targets table[]
---@param flags Flags
local function confirm_targets(targets, flags)
  local remote = {}
  for _, target in ipairs(targets) do
    io.stderr:write(
      style.plain(
        ("target  %s  %s"):format(
          target.name,
          target.is_hosted and "hosted here, on a new database" or target.url
        )
      ),
      "\n"
    )
    remote[#remote + 1] = not url.is_loopback(target.url) and target.name or nil
  end
  if not remote[1] or flags.yes then return end
  local listed = style.plain(table.concat(remote, ", "))
  if not system.terminal_width(0) then
    exit.usage("not on loopback: %s. Nothing was sent; --yes sends to them", listed)
  end
  io.stderr:write(
    ("Not on loopback: %s. A drill makes real calls that write. Send them? [y/N] "):format(listed)
  )
  local answer = (io.read() or ""):lower():match "^%s*(.-)%s*$"
  if answer ~= "y" and answer ~= "yes" then exit.usage "nothing was sent" end
end

---Numbers differ from those of any earlier drill, whose orders a real participant still has.
---@param plan DrillPlan
---@param case Case?
---@return fun(): string, string?
local function input_maker(plan, case)
  local number = text.now() * 1000
  return function()
    number = number + 1
    if not plan.input then
      return subject_module.numbered(case.input, number),
        case.key and case.key:find "{n}" and subject_module.numbered(case.key, number) or nil
    end
    local made, input = pcall(function() return json.encode(plan.input(number)) end)
    return made and input or exit.usage("the drill's `input` fails: %s", input)
  end
end

---@param pace Pace
---@return fun(measure: Measure)
local function progress_bar(pace)
  return function(measure)
    local share = pace.runs and #measure.ended / pace.runs
      or (text.now() - measure.began) / pace.duration
    local letters = measure.backlog[#measure.backlog].letters
    style.draw_line(
      ("%s %d of %d ended%s  %s"):format(
        style.bar(share),
        #measure.ended,
        measure.started,
        letters > 0 and (", %d parked"):format(letters) or "",
        measure.scenario.name
      )
    )
  end
end

---@param path string
local function remove_folder(path)
  for _, name in ipairs(system.list(path) or {}) do
    if name ~= "." and name ~= ".." then remove_folder(path .. "/" .. name) end
  end
  os.remove(path)
end

---@param state Drill
---@param own Hosting
---@param flags Flags
local function hold_on_own_engine(state, own, flags)
  local listener = hosting.listen_for_callbacks(state.subject.settings, flags)
  local _ <close> = own
  system.catch_signals()
  own:open({ may_create = true, silent = true }, nil, listener)
  own:start()
  own:serve_hooks(state.subject.hooks)
  own.host:open_doors()
  state.ground.client = session.of(own, { by = "drill" })
  for i, script in ipairs(state.subject.started[1] and state.subject.scripts or {}) do
    if i > 1 then state.ground.client:request(requests.deploy(script)) end
  end
  drill.hold_all(state)
end

---@param flags Flags
---@param subject Subject
---@return Drill
local function prepare(flags, subject)
  local plan, pace = plans.load(subject, flags.with), read_pace(flags)
  if flags.input then plan.input = nil end
  local case = (not plan.input or subject.examples[1] or flags.example) and subject:cases(flags)[1]
    or { signals = subject_module.flagged_signals(flags) or {} }
  return {
    subject = subject,
    plan = plan,
    wanted = drill.choose(plan, flags.scenario),
    delay = arguments.duration(flags, "delay") or DEFAULT_DELAY_MS,
    results = {},
    unfinished = 0,
    ground = {
      script = family.gather(subject.script, subject.settings.limits),
      pace = pace,
      next_input = input_maker(plan, case),
      signals = case.signals,
      show = flags.json and function() end or progress_bar(pace),
    },
  }
end

---@param whole table
---@param flags Flags
---@param junit file*?
local function publish(whole, flags, junit)
  if junit then junit:write(report.junit(whole)) end
  if flags.json then return style.print_json(json.encode(whole)) end
  style.clear_line()
  report.print(whole)
end

---@param flags Flags
---@param path string
---@return integer
function command.drill(flags, path)
  local subject <close> = subject_module.load(path, flags)
  local state = prepare(flags, subject)
  local own = hosting.prepare(subject.settings, "")
  local problem = own:find_unknown_service(state.ground.script)
  if problem then exit.usage("%s", problem) end
  local targets = list_targets(subject, own)
  state.hosted = {}
  for _, target in ipairs(targets) do
    state.hosted[#state.hosted + 1] = target.is_hosted and target.name or nil
  end
  confirm_targets(targets, flags)
  local junit <close> = flags.junit and io.open(flags.junit, "w") or nil
  if flags.junit and not junit then exit.usage("cannot write %s", flags.junit) end

  local folder, cause = system.temporary_directory()
  if not folder then exit.with(exit.TROUBLE, "cannot make a temporary folder: %s", cause) end
  own.database = folder .. "/drill.db"
  local held, failure = pcall(hold_on_own_engine, state, own, flags)
  local has_work_left = state.unfinished > 0 or not held and state.ground.is_playing
  if has_work_left then
    style.complain(
      ("runs may be unfinished. To see and finish them, use --db %s"):format(own.database)
    )
  else
    remove_folder(folder)
  end
  if not held then error(failure, 0) end
  local whole = drill.summary(state)
  whole.targets = targets
  publish(whole, flags, junit)
  if whole.fail > 0 or state.unfinished > 0 then return exit.FINDING end
  return state.is_interrupted and 128 + system.await_signal(0) or 0
end

return command
