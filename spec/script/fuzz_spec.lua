local targets = require "spec.fuzz.targets"

for name, target in pairs(targets) do
  it(("the fuzzer's target %s passes its inputs and findings"):format(name), function()
    for _, input in ipairs(target.inputs) do
      assert.has_no_error(function() target.try(input) end)
    end
  end)
end
