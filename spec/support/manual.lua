local process = require "spec.support.process"

local manual = {}

function manual.read(page)
  local file <close> = assert(io.open(process.ROOT .. "/" .. page))
  return file:read "a"
end

function manual.blocks(page, language)
  local found = {}
  for block in manual.read(page):gmatch("```" .. language .. "\n(.-)```") do
    found[#found + 1] = block
  end
  return found
end

return manual
