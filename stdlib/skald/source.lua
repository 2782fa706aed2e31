-- Users' source files in this Lua state, and how an error is traced back to a line of one.
-- Their chunk names start with "@", and the stdlib's do not.

local names = require "skald.names"

local source = {}

---@type table<string, string> the text of each loaded file, by name
source.files = {}

---@class Place
---@field file string
---@field line integer

---@param text string
---@param position integer
---@return integer
local function line_at(text, position) return select(2, text:sub(1, position):gsub("\n", "")) + 1 end

---Takes a text as editors save it: with or without a BOM, and with any line ending.
---@param name string
---@param text string
---@return string
function source.normalize(name, text)
  text = text:gsub("^\xef\xbb\xbf", ""):gsub("\r\n?", "\n")
  local valid, at = utf8.len(text)
  if valid then return text end
  error(("%s:%d: this is not UTF-8; save the file as UTF-8"):format(name, line_at(text, at)), 0)
end

---@param path string
---@return string? text normalized
---@return string? problem
function source.read(path)
  local file <close>, problem = io.open(path, "rb")
  if not file then return nil, problem end
  local text, read_problem = file:read "a"
  if not text then return nil, ("%s: %s"):format(path, read_problem) end
  return source.normalize(path, text)
end

---@param name string
---@param text string
function source.keep(name, text) source.files[name] = text end

---@param text string
---@return string # with its line ends where they were
local function without_comments(text)
  local parts, at = {}, 1
  for from in function() return (text:find("--", at, true)) end do
    local _, to = text:find("^%[(=*)%[.-%]%1%]", from + 2)
    to = to or select(2, text:find("^[^\n]*", from))
    parts[#parts + 1] = text:sub(at, from - 1) .. text:sub(from, to):gsub("[^\n]", "")
    at = to + 1
  end
  return table.concat(parts) .. text:sub(at)
end

---@param name string
---@param text string
---@param environment table
---@return function
function source.compile(name, text, environment)
  source.keep(name, text)
  local chunk, problem = load(text:gsub("^#[^\n]*", ""), "@" .. name, "t", environment)
  if not chunk then
    local stray = problem:find "near '<\\%d+>'$"
      and "; is that a full-width mark, or a no-break space?"
    error(problem .. (stray or ""), 0)
  end
  -- It can crash Lua 5.4.4, and can be added to a metatable at any time, so look at the text.
  local code = text:find("__concat", 1, true) and without_comments(text) or ""
  local at = code:find "%f[%w_]__concat%f[^%w_]"
  if at then
    error(("%s:%d: __concat is not available to scripts"):format(name, line_at(code, at)), 0)
  end
  return chunk
end

---The users' frames of a coroutine, innermost first.
---@param thread thread
---@param most integer
---@return debuginfo[]
local function user_frames(thread, most)
  local frames = {}
  for level = 0, 200 do
    local frame = debug.getinfo(thread, level, "Sln")
    if not frame or #frames == most then break end
    if frame.source:sub(1, 1) == "@" then
      frames[#frames + 1] = frame
    elseif frames[1] and frames[#frames].level == level - 1 then
      frames[#frames].name = nil -- it is only what the stdlib calls the function
    end
    frame.level = level
  end
  return frames
end

---The line of the user's that led here.
---@return Place?
function source.here()
  local frame = user_frames(coroutine.running(), 1)[1]
  return frame and { file = frame.source:sub(2), line = frame.currentline }
end

---Where a function starts.
---@param fn function
---@return Place?
function source.start_of(fn)
  local info = debug.getinfo(fn, "S")
  return info.source:sub(1, 1) == "@" and { file = info.source:sub(2), line = info.linedefined }
    or nil
end

---The first line from `place` on that sets `key`. Lua keeps no lines for a table's fields.
---@param place Place?
---@param key any
---@return Place?
function source.find_key(place, key)
  if not place or type(key) ~= "string" then return place end
  local pattern = (key:find "^[%w_]" and "%f[%w_]" or "")
    .. key:gsub("%p", "%%%0")
    .. (names.is_json(place.file) and '"%s*:' or "[\"'%] ]*=[^=]")
  local number = 0
  for line in (source.files[place.file] or ""):gmatch "[^\n]*\n?" do
    number = number + 1
    if number >= place.line and line:find(pattern) then
      return { file = place.file, line = number }
    end
  end
  return place
end

---@param place Place?
---@param message string
---@return string
function source.at(place, message)
  return place and ("%s:%d: %s"):format(place.file, place.line, message) or message
end

---@param value any
---@return string
local function message_of(value)
  if type(value) == "table" and not getmetatable(names.filled(value)) then
    local written, text = pcall(require("skald.json").encode, value)
    if written then return "error: " .. text end
  end
  local message = tostring(value):gsub("^%[[%w._]+%]:%d+: ", "") -- a line of the stdlib helps nobody
  return (message:gsub("a userdata value", "a JSON null"))
end

---Describes an error that ended `thread`.
---@param value any
---@param thread thread
---@param fallback Place? for when tail calls have left no frame of the user's
---@return string message it starts with a file and line, if any is known
---@return string[] traceback
function source.explain(value, thread, fallback)
  local frames, traceback = user_frames(thread, 20), {}
  for i, frame in ipairs(frames) do
    local name = frame.what == "main" and "the main chunk"
      or frame.name and ("function '%s'"):format(frame.name)
      or ("the function at line %d"):format(frame.linedefined)
    traceback[i] = ("%s:%d: in %s"):format(frame.source:sub(2), frame.currentline, name)
  end
  local message = message_of(value)
  if not message:sub(1, 300):find "^[^\n:]+:%d+: " then
    local top = frames[1] and { file = frames[1].source:sub(2), line = frames[1].currentline }
    message = source.at(top or fallback, message)
  end
  return message, traceback
end

---The same as one text.
---@param value any
---@param thread thread
---@param fallback Place?
---@return string
function source.report(value, thread, fallback)
  local message, traceback = source.explain(value, thread, fallback)
  if #traceback < 2 then return message end
  return ("%s\nstack traceback:\n  %s"):format(message, table.concat(traceback, "\n  "))
end

return source
