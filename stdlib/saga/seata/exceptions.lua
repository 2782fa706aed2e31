-- Java's exceptions, as Seata's rules see them, and how calls and replies become those.
--
-- An exception is plain data, since it is saved. A reply's own goes through a failure's code, as in
-- "throws com.x.Foo caused by java.net.ConnectException extends com.x.Base".

local saga = require "saga"

local exceptions = {}

---@class seata.Exception
---@field class string
---@field extends string[]?
---@field cause string? the network's exception among its causes
---@field message string
---@field visit integer? that has thrown it
---@field kind string? of the failure behind it
---@field engine_error string? its code, if the engine has raised it

exceptions.RUNTIME = "java.lang.RuntimeException"
exceptions.CONNECT = "java.net.ConnectException"
exceptions.READ_TIMEOUT = "java.net.SocketTimeoutException"

local ENGINE = "org.apache.seata.saga.engine.exception.EngineExecutionException"

local CHILDREN = {
  ["java.lang.Throwable"] = "java.lang.Exception java.lang.Error",
  ["java.lang.Error"] = "java.lang.AssertionError java.lang.OutOfMemoryError java.lang.StackOverflowError",
  ["java.lang.Exception"] = [[java.lang.RuntimeException java.lang.InterruptedException java.io.IOException
    java.sql.SQLException java.util.concurrent.TimeoutException java.util.concurrent.ExecutionException]],
  ["java.io.IOException"] = [[java.net.SocketException java.io.InterruptedIOException java.io.EOFException
    java.io.FileNotFoundException java.net.UnknownHostException java.rmi.RemoteException]],
  ["java.io.InterruptedIOException"] = exceptions.READ_TIMEOUT,
  ["java.net.SocketException"] = exceptions.CONNECT .. " java.net.NoRouteToHostException",
  ["java.lang.RuntimeException"] = [[java.lang.IllegalArgumentException
    org.apache.seata.common.exception.FrameworkException]],
  ["java.lang.IllegalArgumentException"] = "java.lang.NumberFormatException",
  ["org.apache.seata.common.exception.FrameworkException"] = ENGINE,
}

local PARENTS = { ["java.lang.Throwable"] = false }
for parent, children in pairs(CHILDREN) do
  for child in children:gmatch "%S+" do
    PARENTS[child] = parent
  end
end

---Seata's classes were under io.seata before version 2.1.
---@param class string
---@return string
local function renamed(class) return (class:gsub("^io%.seata%.", "org.apache.seata.")) end

---@param exception seata.Exception
---@return table<string, boolean>
local function classes_of(exception)
  local classes = {}
  local function add(class)
    while class do
      classes[class], class = true, PARENTS[class]
    end
  end
  for _, class in ipairs { exception.class, table.unpack(exception.extends or {}) } do
    add(renamed(class))
  end
  if not classes["java.lang.Throwable"] then add(exceptions.RUNTIME) end
  return classes
end

---@param exception seata.Exception
---@param wanted string[]
---@return boolean
function exceptions.is_any(exception, wanted)
  local classes = classes_of(exception)
  for _, class in ipairs(wanted) do
    if classes[renamed(class)] then return true end
  end
  return false
end

---@param exception seata.Exception
---@param class string
---@return boolean # also if that is its cause
function exceptions.stems_from(exception, class)
  return exception.cause == class or exceptions.is_any(exception, { class })
end

---@param code string
---@param message string
---@return seata.Exception
function exceptions.of_engine(code, message)
  return { class = ENGINE, message = message, engine_error = code }
end

---@param value any
---@return string?
local function class_name(value) return type(value) == "string" and value:match "^%S+$" or nil end

---@param cause any a class, or an exception with a cause of its own
---@return string?
local function network_cause(cause)
  local is_nested = type(cause) == "table"
  local class = is_nested and cause.exception or cause
  if class == exceptions.CONNECT or class == exceptions.READ_TIMEOUT then return class end
  return is_nested and network_cause(cause.cause) or nil
end

---@param thrown table as an error reply has it
---@return seata.Exception?
function exceptions.read(thrown)
  if not class_name(thrown.exception) then return nil end
  local exception = {
    class = thrown.exception,
    message = type(thrown.message) == "string" and thrown.message or thrown.exception,
  }
  for _, class in ipairs(type(thrown.extends) == "table" and thrown.extends or { thrown.extends }) do
    exception.extends = exception.extends or saga.array()
    exception.extends[#exception.extends + 1] = class_name(class)
  end
  exception.cause = network_cause(thrown.cause)
  return exception
end

---A code is short, so it has only the superclasses that can make a difference.
---@param thrown seata.Exception
---@param named table<string, boolean>
---@return string
local function code_of(thrown, named)
  local code = { "throws", thrown.class }
  code[3] = thrown.cause and "caused by " .. thrown.cause
  local before = "extends "
  for _, class in ipairs(thrown.extends or {}) do
    if named[renamed(class)] or PARENTS[renamed(class)] then
      code[#code + 1], before = before .. class, ""
    end
  end
  return table.concat(code, " ")
end

---A service that throws is answering, so that does not count towards its breaker.
---@param classes string[] that a machine's rules name
---@return fun(response: saga.Response): string?, string?, string?, boolean? # a service's `classify`
function exceptions.classifier(classes)
  local named = {}
  for _, class in ipairs(classes) do
    named[renamed(class)] = true
  end
  return function(response)
    local thrown = response.status >= 400
      and type(response.body) == "table"
      and exceptions.read(response.body)
    if not thrown then return nil end
    return response.status < 500 and "rejected" or "error",
      code_of(thrown, named),
      thrown.message,
      true
  end
end

---@param failure saga.RunFailure
---@return seata.Exception
function exceptions.of_failure(failure)
  local code = failure.code
  local class = code:match "^throws (%S+)" or code:match "^%l[%w_.]*%.%u[%w_$]*$"
  local exception = { kind = failure.kind, message = failure.message, class = class }
  if exception.class then
    exception.cause = code:match " caused by (%S+)"
    for parent in (code:match " extends (.*)" or ""):gmatch "%S+" do
      exception.extends = exception.extends or {}
      table.insert(exception.extends, parent)
    end
  elseif failure.kind == "timeout" then
    exception.class = exceptions.READ_TIMEOUT
  elseif code == "unsent" or code == "breaker_open" then
    exception.class = exceptions.CONNECT
  else
    exception.class = exceptions.RUNTIME
    exception.message = code == failure.message and code or code .. ": " .. failure.message
  end
  return exception
end

return exceptions
