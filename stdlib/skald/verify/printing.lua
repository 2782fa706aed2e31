-- Prints a report of verify's (see report.lua) for a person.

local names = require "skald.names"
local style = require "skald.toolkit.style"

local printing = {}

local MOST_ROWS, MOST_STORY_LINES = 10, 60

---@param title string
local function heading(title) print("\n  " .. style.paint("bold", title)) end

---@param lines string[]
---@param most integer
---@param dress fun(line: string): string
local function print_some(lines, most, dress)
  local dressed = {}
  for i, line in ipairs(lines) do
    dressed[i] = "    " .. dress(line)
  end
  style.print_ends(dressed, most // 2, most // 2, "    %d more")
end

---@param told table as report.replay gives it
function printing.print_replay(told)
  if told.title then
    print(style.paint("red", told.title))
    print(("  %s: %s"):format(style.paint("bold", told.place), style.plain(told.why, 1000)))
  end
  heading(
    ("with %s, and %s"):format(
      told.example,
      told.faults[1] and style.count(#told.faults, "fault") or "no fault"
    )
  )
  for _, fault in ipairs(told.faults) do
    print("    " .. style.plain(fault))
  end
  heading "the run"
  print_some(told.story, MOST_STORY_LINES, tostring)
  for _, name in ipairs(names.sorted(told.differences or {})) do
    heading(("the state of '%s'"):format(name))
    for _, side in ipairs { { "missing", "green", "expected " }, { "surplus", "red", "found    " } } do
      print_some(
        told.differences[name][side[1]],
        MOST_ROWS,
        function(row) return style.paint(side[2], side[3]) .. style.plain(row, 300) end
      )
    end
  end
end

local STAGES = { single = "single fault", pairs = "pair", random = "random schedule" }
local CUTS =
  { findings = "it has as many findings as it reports", interrupt = "it was interrupted" }

---@param whole table
local function print_coverage(whole)
  local rows, covered = {}, whole.coverage
  for i, stage in ipairs(whole.stages) do
    local extent = not stage.is_whole and "cut short"
      or stage.name ~= "random" and stage.tried > 0 and "all"
      or ""
    rows[i] =
      { style.count(stage.tried, STAGES[stage.name]), extent, { "dim", style.duration(stage.ms) } }
  end
  print(
    style.paint("bold", "covered")
      .. ("  %s; %d of %s"):format(
        style.count(whole.examples, "input"),
        covered.steps - #covered.never_reached,
        style.count(covered.steps, "step")
      )
  )
  style.print_table(rows, "  ")
  if whole.cut_by then
    local why = CUTS[whole.cut_by]
      or ("its time limit of %s was reached; --time gives it more"):format(
        style.duration(whole.limit_ms)
      )
    print(style.paint("yellow", "  the search was cut short: " .. why))
  end
  for label, steps in pairs {
    ["never reached"] = covered.never_reached,
    ["never compensated"] = covered.never_compensated,
  } do
    if steps[1] then
      print(
        ("  %s: %s"):format(
          style.paint("yellow", label),
          style.plain(table.concat(steps, ", "), 1000)
        )
      )
    end
  end
  for _, note in ipairs(whole.weaknesses) do
    print("  " .. style.paint("dim", note))
  end
end

---@param whole table
function printing.print(whole)
  for _, told in ipairs(whole.findings) do
    printing.print_replay(told)
    heading "to replay it"
    print("    in the REPL:  " .. style.plain(told.replay.repl))
    print("    in a shell:   " .. style.plain(told.replay.shell) .. "\n")
  end
  print_coverage(whole)
  local verdict = whole.ok and style.paint("green", "no findings")
    or style.paint("red", style.count(#whole.findings, "finding"))
  print(("%s: %s"):format(style.paint("bold", whole.saga), verdict))
end

return printing
