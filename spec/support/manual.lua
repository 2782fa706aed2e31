local process = require "spec.support.process"

local manual = {}

function manual.pages()
  local pages = {}
  for page in process.run("sh", { "-c", "ls README.md docs/*.md" }).out:gmatch "%S+" do
    pages[#pages + 1] = page
  end
  return pages
end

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
