-- skald dead-letters: counts and lists them, or replays them in bulk.

local arguments = require "skald.cli.arguments"
local exit = require "skald.toolkit.exit"
local options = require "skald.options"
local session = require "skald.cli.session"
local style = require "skald.toolkit.style"
local system = require "skald.system"
local text = require "skald.text"
local views = require "skald.toolkit.views"

local command = {}

local POLL_MS, LINE_EVERY_MS = 50, 2000

---@param flags Flags
---@return table<string, string>
local function filter_of(flags)
  return { saga = flags.saga, step = flags.step, kind = flags.kind, code = flags.code }
end

---@param letter table
---@return string
local function step_of(letter) return ("%s (%s)"):format(letter.step, letter.phase) end

---@param causes table[]
local function print_causes(causes)
  local rows = { style.heading("COUNT", "SAGA", "STEP", "OLDEST", "CAUSE") }
  for i, cause in ipairs(causes) do
    local why = style.plain(views.describe_failure(cause), 80)
    rows[i + 1] =
      { tostring(cause.count), cause.saga, step_of(cause), style.time(cause.oldest_at), why }
  end
  style.print_table(rows)
  print()
end

---@param letters table[]
local function print_letters(letters)
  local rows = { style.heading("RUN", "SAGA", "STEP", "KIND", "NEXT TRY") }
  for i, letter in ipairs(letters) do
    local next_try = views.present(letter.redrive_at)
    rows[i + 1] = {
      letter.run,
      letter.saga,
      step_of(letter),
      letter.kind,
      next_try and style.time(next_try) or "manual",
    }
  end
  style.print_table(rows)
end

---@param flags Flags
local function list(flags)
  local client <close> = session.open(flags)
  local page, as_json = client:get(
    "/v1/dead-letters",
    options.merge(filter_of(flags), { limit = flags.limit, after = flags.after })
  )
  if flags.json then
    style.print_json(as_json)
  elseif not page.dead_letters[1] then
    print "no dead letters"
  else
    if page.causes then print_causes(page.causes) end
    print_letters(page.dead_letters)
    if views.present(page.next) then
      print(style.paint("dim", "there are more: --after " .. page.next))
    end
  end
  return 0, page.dead_letters
end

---@param progress table
---@return integer
local function done_of(progress)
  return progress.settled + progress.stuck + progress.pending + progress.passed_over
end

---@param progress table
---@return string
local function describe(progress)
  local words = ("%d of %d replayed: %d settled, %d stuck again"):format(
    done_of(progress),
    progress.total,
    progress.settled,
    progress.stuck
  )
  if progress.pending > 0 then
    words = ("%s, %d still under way"):format(words, progress.pending)
  end
  if progress.passed_over > 0 then
    words = ("%s, %d passed over"):format(words, progress.passed_over)
  end
  return words
end

---@param flags Flags
---@return integer
local function replay(flags)
  local rate = arguments.rate(flags)
  local client <close> = session.open_to_act(flags)
  local progress, as_json =
    client:act("/v1/dead-letters/replay", options.merge(filter_of(flags), { rate = rate }))
  local path, next_line, signal =
    "/v1/dead-letters/replay/" .. progress.id, text.now() + LINE_EVERY_MS, nil
  while not progress.finished and not signal do
    if style.width and not flags.json then
      local share = done_of(progress) / math.max(progress.total, 1)
      style.draw_line(style.bar(share) .. " " .. describe(progress))
    elseif text.now() >= next_line and not flags.json then
      next_line = text.now() + LINE_EVERY_MS
      print(describe(progress))
    end
    client:tick()
    signal = system.await_signal(POLL_MS)
    progress, as_json = client:request { method = signal and "DELETE" or "GET", target = path }
  end
  if not flags.json then style.clear_line() end
  io.write(flags.json and as_json or describe(progress) .. "\n")
  if signal then exit.with(128 + signal, "stopped; the rest are still dead letters") end
  if progress.pending > 0 and not client:has_server() then
    style.complain "those under way are stored for the next server; were their services (--config DIR) missing here?"
  end
  return progress.stuck > 0 and exit.STUCK or 0, progress
end

---@param flags Flags
---@param action string?
---@return integer?
command["dead-letters"] = function(flags, action)
  if action and action ~= "replay" then
    exit.usage("dead-letters takes 'replay' or nothing, not '%s'", action)
  end
  for _, name in ipairs(action and { "limit", "after" } or { "rate" }) do
    if flags[name] then
      exit.usage("--%s is only for %s", name, action and "the list" or "a replay")
    end
  end
  return (action and replay or list)(flags)
end

return command
