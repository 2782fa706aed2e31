-- How things look on the terminal. Colour is used only on one, and never with NO_COLOR.
-- Users' text goes through `paint` or `plain`, which spell its control characters out.

local system = require "skald.system"
local text = require "skald.text"

local style = {}

local CODES = { bold = 1, dim = 2, red = 31, green = 32, yellow = 33, magenta = 35, cyan = 36 }

---Of standard output; nil if that is no terminal, or a dumb one.
style.width = os.getenv "TERM" ~= "dumb" and system.terminal_width(1) or nil

local coloured = style.width and (os.getenv "NO_COLOR" or "") == ""

style.STATUS_COLOURS = {
  running = "cyan",
  waiting = "cyan",
  compensating = "yellow",
  compensated = "yellow",
  completed = "green",
  confirming = "cyan",
  confirmed = "green",
  held = "magenta",
  skipped = "dim",
  ok = "green",
  paused = "magenta",
  failing = "red",
  failed = "red",
  stuck = "red",
  cancelled = "dim",
}

---@param words string
---@param most integer? characters
---@return string
function style.plain(words, most)
  local safe = text.printable(most and words:sub(1, most * 4 + 4) or words)
  local cut = most and utf8.offset(safe, most + 1)
  return cut and cut <= #safe and safe:sub(1, cut - 1) .. "..." or safe
end

---@param colour string?
---@param words string
---@return string
function style.paint(colour, words)
  local safe = style.plain(words)
  return coloured and colour and ("\27[%dm%s\27[0m"):format(CODES[colour], safe) or safe
end

---For a message that may have several lines, such as a traceback.
---@param message string
---@return string
function style.lines(message) return (message:gsub("[^\n]+", text.printable)) end

---@param message string
function style.complain(message)
  if style.logs_json then return text.log("ERROR", message) end
  io.stderr:write("skald: ", style.lines(message), "\n")
end

---@param wanted boolean
function style.log_as_json(wanted)
  style.logs_json = wanted
  text.log_as_json(wanted)
end

---@param json string with or without its newline
function style.print_json(json)
  io.write(text.printable_json(json), json:sub(-1) == "\n" and "" or "\n")
end

---As one word for a shell.
---@param word string
---@return string
function style.quoted(word)
  return word:find "^[%w_./:=@+-]+$" and word or "'" .. word:gsub("'", [['\'']]) .. "'"
end

---@param milliseconds integer
---@return string
function style.duration(milliseconds)
  for _, unit in ipairs { { "d", 86400000 }, { "h", 3600000 }, { "min", 60000 }, { "s", 1000 } } do
    if milliseconds >= unit[2] then
      return ("%s %s"):format(("%.1f"):format(milliseconds / unit[2]):gsub("%.0$", ""), unit[1])
    end
  end
  return ("%d ms"):format(milliseconds)
end

---@param time string as the API gives it
---@return string # to the second
function style.time(time) return time:sub(1, 19) .. "Z" end

---Prints the first and last of many lines, and how many are left out between them.
---@param lines string[]
---@param first integer
---@param last integer
---@param gap string a format for that count
function style.print_ends(lines, first, last, gap)
  local left_out = #lines - first - last
  for i, line in ipairs(lines) do
    if left_out < 2 or i <= first or i > first + left_out then
      print(line)
    elseif i == first + 1 then
      print(style.paint("dim", gap:format(left_out)))
    end
  end
end

---@param count integer
---@param noun string
---@return string
function style.count(count, noun) return ("%d %s%s"):format(count, noun, count == 1 and "" or "s") end

---Such as "2 sagas (a, b)".
---@param things { name: string }[]
---@param noun string
---@return string
function style.summary(things, noun)
  local listed, count = {}, style.count(#things, noun)
  for i, thing in ipairs(things) do
    listed[i] = thing.name
  end
  return #things > 0 and #things <= 10 and ("%s (%s)"):format(count, table.concat(listed, ", "))
    or count
end

---@alias Cell string|{ [1]: string?, [2]: string } text, or a colour and text

---@param status string
---@return Cell
function style.status(status) return { style.STATUS_COLOURS[status], status } end

---@param ... string
---@return Cell[]
function style.heading(...)
  local row = {}
  for i, title in ipairs { ... } do
    row[i] = { "dim", title }
  end
  return row
end

---Clears the line that a terminal is drawing over.
function style.clear_line()
  if style.width then io.write "\r\27[K" end
end

---Draws over the last line, on a terminal alone.
---@param words string
function style.draw_line(words)
  if not style.width then return end
  io.write("\r\27[K", style.plain(words, math.max(style.width - 4, 1)))
  io.flush()
end

---@param share number from 0 to 1
---@return string
function style.bar(share)
  local width = 24
  local filled = math.floor(math.min(share, 1) * width)
  return ("█"):rep(filled) .. ("░"):rep(width - filled)
end

---Prints rows in aligned columns.
---@param rows Cell[][]
---@param indent string?
function style.print_table(rows, indent)
  ---@param cell Cell
  ---@return string painted
  ---@return integer width
  local function render(cell)
    local colour, words = nil, cell
    if type(cell) == "table" then
      colour, words = cell[1], cell[2]
    end
    return style.paint(colour, words), text.width(style.plain(words))
  end

  local widths = {}
  for _, row in ipairs(rows) do
    for i, cell in ipairs(row) do
      widths[i] = math.max(widths[i] or 0, (select(2, render(cell))))
    end
  end
  for _, row in ipairs(rows) do
    local parts = {}
    for i, cell in ipairs(row) do
      local painted, width = render(cell)
      parts[i] = i < #row and painted .. (" "):rep(widths[i] - width) or painted
    end
    print((indent or "") .. table.concat(parts, "  "):match "^(.*%S)")
  end
end

return style
