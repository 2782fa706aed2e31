-- saga.crypto, against published vectors and the openssl command.

local crypto = require "skald.crypto"
local process = require "spec.support.process"

local function bytes(hex)
  return (hex:gsub("..", function(pair) return string.char(tonumber(pair, 16)) end))
end

describe("saga.crypto", function()
  after_each(process.clean_up)

  it("hashes as FIPS 180 and RFC 4231 do", function()
    assert.equal(
      "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
      crypto.hex(crypto.sha256 "abc")
    )
    assert.equal(
      "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
      crypto.hex(crypto.hmac("Jefe", "what do ya want for nothing?"))
    )
    assert.equal(
      "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79",
      crypto.hex(crypto.hmac("Jefe", "what do ya want for nothing?", "sha1"))
    )
  end)

  it("turns any bytes into base64 and back, and refuses what is not base64", function()
    assert.same(
      { "", "Zg==", "Zm9vYmFy" },
      { crypto.base64 "", crypto.base64 "f", crypto.base64 "foobar" }
    )
    for size = 1, 200 do
      local data = crypto.random(size)
      assert.equal(data, crypto.unbase64(crypto.base64(data)))
    end
    for _, text in ipairs { "Zg=", "Z", "Zm9v!", "Zm9v-AAA" } do
      assert.is_nil(crypto.unbase64(text))
    end
  end)

  it(
    "compares, and nothing equals what is missing",
    function()
      assert.same({ true, false, false, false }, {
        crypto.equal("a\0b", "a\0b"),
        crypto.equal("a\0b", "a\0c"),
        crypto.equal("a", "ab"),
        crypto.equal(nil, nil),
      })
    end
  )

  it(
    "seals as test case 14 of the GCM specification does, and opens only what is untouched",
    function()
      local key, nonce = ("\0"):rep(32), ("\0"):rep(12)
      assert.equal(
        bytes "cea7403d4d606b6e074ec5d3baf39d18d0d1c8a799996bf0265b98b5d48ab919",
        crypto.aes_gcm_encrypt(key, nonce, ("\0"):rep(16))
      )
      local sealed = crypto.aes_gcm_encrypt(key, nonce, "已支付", "transaction")
      assert.equal("已支付", crypto.aes_gcm_decrypt(key, nonce, sealed, "transaction"))
      assert.is_nil(crypto.aes_gcm_decrypt(key, nonce, sealed, "refund"))
      assert.is_nil(crypto.aes_gcm_decrypt(key, nonce, "x" .. sealed:sub(2), "transaction"))
      assert.is_nil(crypto.aes_gcm_decrypt(key, nonce, "short"))
      assert.error_matches(
        function() crypto.aes_gcm_encrypt("short", nonce, "") end,
        "16 or 32 bytes"
      )
    end
  )

  it("signs as openssl does, with keys in each form that providers hand out", function()
    local folder = process.folder { data = "GET\n/v3/pay\n" }
    assert.equal(
      0,
      process.run("sh", {
        "-ec",
        [[
      openssl req -x509 -newkey rsa:2048 -nodes -keyout pkcs8 -out certificate -subj /CN=test
      openssl rsa -in pkcs8 -traditional -out pkcs1; openssl rsa -in pkcs8 -pubout -out public
      openssl pkey -in pkcs8 -outform DER -out der; openssl rsa -in pkcs8 -pubout -outform DER -out public.der
      openssl dgst -sha256 -sign pkcs8 -out signature data]],
        cwd = folder.path,
      }).status
    )
    local data, signature = folder:read "data", folder:read "signature"
    for _, name in ipairs { "pkcs8", "pkcs1", "der" } do
      assert.equal(signature, crypto.rsa_sign(folder:read(name), data))
    end
    for _, name in ipairs { "public", "public.der", "certificate" } do
      local key = folder:read(name)
      assert.same({ true, false, false }, {
        crypto.rsa_verify(key, data, signature),
        crypto.rsa_verify(key, data .. " ", signature),
        crypto.rsa_verify(key, data, nil),
      })
    end
    assert.error_matches(function() crypto.rsa_sign(folder:read "public", data) end, "private key")
    assert.error_matches(function() crypto.rsa_sign("nonsense", data) end, "not an RSA key")
  end)
end)
