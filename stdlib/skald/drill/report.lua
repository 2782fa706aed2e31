-- A drill's results as text and as JUnit XML.

local names = require "skald.names"
local style = require "skald.toolkit.style"

local report = {}

local COLOURS = { pass = "green", fail = "red", skip = "yellow" }
local BARS = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" }
local SUITE = [[
<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="%s" tests="%d" failures="%d" errors="0" skipped="%d" time="%.3f">
%s</testsuite>
]]
local SPARK_WIDTH, MOST_ROWS = 12, 5

---The dead letters over time, and their peak.
---@param backlog { ms: integer, letters: integer }[]
---@return string
local function spark(backlog)
  local peak, columns, span = 0, {}, backlog[#backlog].ms + 1
  for _, sample in ipairs(backlog) do
    local column = sample.ms * SPARK_WIDTH // span + 1
    peak, columns[column] =
      math.max(peak, sample.letters), math.max(columns[column] or 0, sample.letters)
  end
  if peak == 0 then return "0" end
  local bars, level = {}, 0
  for column = 1, SPARK_WIDTH do
    level = columns[column] or level
    bars[column] = BARS[1 + math.ceil(level * (#BARS - 1) / peak)]
  end
  return ("%d %s"):format(peak, table.concat(bars))
end

---@param result table
---@return string[]
local function details(result)
  local lines = table.move(result.problems, 1, #result.problems, 1, {})
  lines[#lines + 1] = result.note
  for _, name in ipairs(names.sorted(result.differences or {})) do
    for _, side in ipairs { { "missing", "before" }, { "surplus", "after " } } do
      for i, row in ipairs(result.differences[name][side[1]]) do
        lines[#lines + 1] = i <= MOST_ROWS and ("%s %s  %s"):format(name, side[2], row) or nil
      end
    end
  end
  return lines
end

---@param whole table
function report.print(whole)
  local rows = {
    style.heading(
      "",
      "SCENARIO",
      "RUNS",
      "COMPLETED",
      "A SECOND",
      "P50",
      "P90",
      "P99",
      "RETRIES",
      "BACKLOG"
    ),
  }
  for i, result in ipairs(whole.scenarios) do
    local function latency(name)
      return result.latency_ms and style.duration(result.latency_ms[name]) or "-"
    end
    rows[i + 1] = {
      { COLOURS[result.verdict], result.verdict },
      result.name,
      tostring(result.runs),
      tostring(result.completed),
      ("%g"):format(result.throughput),
      latency "p50",
      latency "p90",
      latency "p99",
      tostring(result.retries),
      spark(result.backlog),
    }
  end
  style.print_table(rows)
  for _, result in ipairs(whole.scenarios) do
    for i, line in ipairs(details(result)) do
      if i == 1 then print("\n" .. style.paint(COLOURS[result.verdict], result.name)) end
      print("  " .. style.plain(line, 400))
    end
  end
  for _, note in ipairs(whole.notes) do
    print("\n" .. style.paint("yellow", note))
  end
  print(
    ("\n%s: %d passed, %d failed, %d skipped"):format(
      style.paint("bold", whole.saga),
      whole.pass,
      whole.fail,
      whole.skip
    )
  )
end

---@param words string
---@return string
local function escaped(words)
  return (
    style.plain(words):gsub("[<>&\"']", function(mark) return ("&#%d;"):format(mark:byte()) end)
  )
end

---@param saga string
---@param result table
---@return string
local function test_case(saga, result)
  local lines, inside = details(result), ""
  for i, line in ipairs(lines) do
    lines[i] = escaped(line)
  end
  if result.verdict == "fail" then
    inside = ('<failure message="%s">%s</failure>'):format(lines[1], table.concat(lines, "\n"))
  elseif result.verdict == "skip" then
    inside = ('<skipped message="%s"/>'):format(lines[1])
  end
  return ('  <testcase classname="%s" name="%s" time="%.3f">%s</testcase>\n'):format(
    escaped(saga),
    escaped(result.name),
    result.ms / 1000,
    inside
  )
end

---@param whole table
---@return string
function report.junit(whole)
  local cases, ms = {}, 0
  for i, result in ipairs(whole.scenarios) do
    cases[i], ms = test_case(whole.saga, result), ms + result.ms
  end
  return SUITE:format(
    escaped(whole.saga),
    #cases,
    whole.fail,
    whole.skip,
    ms / 1000,
    table.concat(cases)
  )
end

return report
