-- Headless Chromium, through ChromeDriver. Elements are found by a CSS selector, or as a link or
-- button by its words, and each search waits until there is one.

local http = require "spec.support.http"
local json = require "skald.json"
local process = require "spec.support.process"
local uv = require "luv"

local browser = { ENTER = "\u{E007}", TAB = "\u{E004}", ESCAPE = "\u{E00C}" }

local Browser = {}
Browser.__index = Browser

local function flags_for(profile)
  local flags = json.array()
  for flag in
    ([[headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update
    disable-sync disable-dev-shm-usage window-size=1280,900]]):gmatch "%S+"
  do
    flags[#flags + 1] = "--" .. flag
  end
  flags[#flags + 1] = "--user-data-dir=" .. profile
  flags[#flags + 1] = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
  flags[#flags + 1] = uv.getuid() == 0 and "--no-sandbox" or nil -- it does not start as root otherwise
  return flags
end

function Browser:command(method, path, body)
  local reply = http.request(
    self.port,
    method,
    self.session .. path,
    body,
    { ["Content-Type"] = "application/json" }
  )
  assert(reply.status == 200, reply.body)
  return reply.json.value
end

function browser.open()
  local profile = process.folder()
  local driver = process.spawn("chromedriver", { "--port=0" })
  local self = setmetatable({ session = "/session" }, Browser)
  self.port = tonumber(driver:await_output "successfully on port (%d+)")
  local wanted = {
    ["goog:chromeOptions"] = { args = flags_for(profile.path) },
    ["goog:loggingPrefs"] = { browser = "ALL" },
  }
  self.session = "/session/"
    .. self:command("POST", "", { capabilities = { alwaysMatch = wanted } }).sessionId
  process.defer(function() self:command("DELETE", "") end)
  return self
end

function Browser:run(script, ...)
  local value =
    self:command("POST", "/execute/sync", { script = script, args = json.array { ... } })
  if value ~= json.null then return value end
end

function Browser:await(script, ...)
  local given = { ... }
  return process.await(
    function() return self:run(script, table.unpack(given)) end,
    script .. json.encode(given)
  )
end

-- Loads it anew.
function Browser:visit(address)
  self:command("POST", "/url", { url = "about:blank" })
  self:command("POST", "/url", { url = address })
  self:find 'main[aria-busy="false"]'
end

function Browser:find(selector)
  return self:await("return document.querySelector(arguments[0])", selector)
end

function Browser:texts(selector)
  return self:run(
    "return [...document.querySelectorAll(arguments[0])].map((each) => each.innerText)",
    selector
  )
end

function Browser:await_text(selector, words)
  self:await(
    "return [...document.querySelectorAll(arguments[0])].some((each) => each.innerText.includes(arguments[1]))",
    selector,
    words
  )
end

-- By the keyboard alone, so whatever a spec does is shown to be possible that way.
function Browser:keys(text)
  local presses = json.array()
  for key in text:gmatch(utf8.charpattern) do
    presses[#presses + 1], presses[#presses + 2] =
      { type = "keyDown", value = key }, { type = "keyUp", value = key }
  end
  self:command(
    "POST",
    "/actions",
    { actions = { { type = "key", id = "keyboard", actions = presses } } }
  )
end

function Browser:press(words)
  self:await(
    [[const all = (document.querySelector("dialog") ?? document).querySelectorAll("a, button:not(#skip), summary");
      const found = [...all].find((each) => each.innerText.includes(arguments[0]));
      found?.focus();
      return document.activeElement === found;]],
    words
  )
  self:keys(browser.ENTER)
end

function Browser:fill(name, text)
  self:await(
    [[const field = document.querySelector(`:is(dialog, main) [name="${arguments[0]}"]`);
      field?.focus();
      field?.select?.();
      return Boolean(field);]],
    name
  )
  self:keys(text)
end

-- What the page has logged as errors since the last call, such as a breach of its policy.
function Browser:errors()
  local errors = {}
  for _, entry in ipairs(self:command("POST", "/se/log", { type = "browser" })) do
    errors[#errors + 1] = entry.level == "SEVERE" and entry.source ~= "network" and entry.message
      or nil
  end
  return errors
end

function Browser:screenshot(path)
  local file <close> = assert(io.open(path, "wb"))
  file:write(require("skald.crypto").unbase64(self:command("GET", "/screenshot")))
end

return browser
