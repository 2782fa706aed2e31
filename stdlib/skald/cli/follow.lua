-- Follows a run's journal until it settles, printing its story as it comes, and then its ending.

local advice = require "skald.cli.advice"
local exit = require "skald.toolkit.exit"
local json = require "skald.json"
local names = require "skald.names"
local story = require "skald.toolkit.story"
local style = require "skald.toolkit.style"
local system = require "skald.system"
local text = require "skald.text"
local views = require "skald.toolkit.views"

local SPINNER = { "⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏" }
local FRAME_MS = 100

---@class Following
---@field id string
---@field seen integer? events that are not news
---@field patience integer? milliseconds after which a run that a server drives is left to it
---@field thorough boolean? it also waits for detached steps
---@field brief boolean? it leaves a run that waits for anything to its server
---@field aside boolean? it is not the run that --json prints
---@field ended_child string? a run below it, whose end it may not have heard of yet; needs `patience`
---@field stepping boolean?
---@field folder string? of skald.conf

---On a terminal, a last line shows what is under way, and is drawn over.
---@param told Story
local function draw_spinner(told)
  if not style.width or not next(told.open) then return end
  local frame = SPINNER[text.now() // FRAME_MS % #SPINNER + 1]
  local steps =
    style.plain(table.concat(names.sorted(told.open), ", "), math.max(style.width // 2 - 6, 1))
  io.write("  ", style.paint("cyan", frame), " ", steps)
  io.flush()
end

---@param told Story
---@param events table[]
---@param quiet boolean
local function tell(told, events, quiet)
  for _, event in ipairs(events) do
    local lines = told:tell(event)
    if not quiet and lines[1] then print("  " .. table.concat(lines, "\n  ")) end
  end
end

local EVERY_EVENT = tostring((1 << 31) - 1)

---Whether a run, and each child that is under way below it, waits for something outside.
---@param client Session
---@param id string
---@param only_signals boolean
---@return boolean
local function is_idle(client, id, only_signals)
  local run, has_child = client:get("/v1/runs/" .. id), false
  if run.status ~= "waiting" then return false end
  for _, step in ipairs(run.steps) do
    if step.child and step.status == "running" then
      if not is_idle(client, step.child, only_signals) then return false end
      has_child = true
    end
  end
  return has_child
    or not only_signals
    or client:get("/v1/runs/" .. id .. "/journal", { after = EVERY_EVENT }).listening
end

---Whoever acts on a run need not stay for a signal, which may be days away.
---@param client Session
---@param journal table
---@param what Following
---@return boolean
local function can_leave(client, journal, what)
  local is_brief = what.brief and client:has_server()
  if journal.settled or journal.listening and (what.patience or what.stepping) then return true end
  if journal.status ~= "waiting" or journal.events[1] or not (what.patience or what.stepping) then
    return false
  end
  return is_idle(client, what.id, not is_brief)
end

---A parent looks settled until it hears that its stuck child has gone on.
---@param client Session
---@param what Following
---@return boolean
local function awaits_child(client, what)
  for _, step in ipairs(what.ended_child and client:get("/v1/runs/" .. what.id).steps or {}) do
    if step.child == what.ended_child and step.status == "stuck" then return true end
  end
  return false
end

---@param client Session
---@param id string
local function tell_of_holder(client, id)
  local holder = views.present(client:get("/v1/runs/" .. id .. "/lock").holder)
  local advice_if_alone = client:has_server() and ""
    or "; if nothing drives that, `skald retry` or a server will"
  if holder and holder ~= id then
    print(("  run %s has the lock%s"):format(holder, advice_if_alone))
  end
end

---@param client Session
---@param what Following
---@return string? # why this process cannot drive the run, if it cannot
local function watch(client, what)
  local told, seen, quiet = story.new(), what.seen or 0, client.flags.json
  local leaves_at = what.patience and text.now() + what.patience
  while true do
    -- Asked before the journal, which is then at least as new.
    local is_behind = seen == what.seen and awaits_child(client, what) and text.now() < leaves_at
    local journal = client:get(
      "/v1/runs/" .. what.id .. "/journal",
      { after = tostring(seen), wait = FRAME_MS .. "ms" }
    )
    seen = seen + #journal.events
    if not quiet then style.clear_line() end
    tell(told, journal.events, quiet)
    if told.is_queued and not journal.events[1] and not quiet then
      told.is_queued = false
      tell_of_holder(client, what.id)
    end
    local alone = not client:has_server()
    -- This process would have to see a detached step's open attempt out anyway.
    local lingers = is_behind
      or what.thorough and not journal.quiet
      or alone and told:has_open_attempt()
    if journal.halted or can_leave(client, journal, what) and not lingers then
      return journal.halted
    end
    if client.flags.session == nil and not alone and leaves_at and text.now() > leaves_at then
      return nil
    end
    local signal = system.await_signal(journal.settled and 10 or 0)
    if signal then
      local fate = alone and "`skald serve` on this database will go on with it"
        or "it goes on in the background"
      exit.with(128 + signal, "run %s has not ended; %s", what.id, fate)
    end
    client:tick()
    if not quiet then draw_spinner(told) end
  end
end

---@param client Session
---@param run table
---@param folder string?
local function print_ending(client, run, folder)
  if not (run.stepping and run.status ~= "stuck") then print(story.ending(run)) end
  if views.present(run.output) ~= nil then print(style.plain(json.encode(run.output), 2000)) end
  if run.details then print(style.paint("dim", style.plain(json.encode(run.details), 2000))) end
  advice.print(run, advice.same_flags(client.flags, folder))
  for _, step in ipairs(run.steps) do
    if not client:has_server() and step.wake_at then
      print(
        ("\n%s is due again, which takes `skald serve` on this database."):format(
          style.plain(step.path)
        )
      )
    end
  end
end

---@param client Session
---@param what Following
---@return table run
return function(client, what)
  local halted = watch(client, what)
  local run, as_json = client:get("/v1/runs/" .. what.id)
  if client.flags.json then
    if not what.aside then style.print_json(as_json) end
  else
    print_ending(client, run, what.folder)
  end
  if halted then
    local way_on =
      "a server will go on with it, and so will `skald retry` with the services or --config DIR"
    style.complain(("this is stored, but the run cannot go on here: %s\n%s"):format(halted, way_on))
  end
  return run
end
