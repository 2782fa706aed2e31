// The Lua module skald.crypto, which scripts have as saga.crypto: libcrypto, on strings of bytes.
// Each function takes its Lua buffer before it takes anything of OpenSSL's, since Lua may longjmp.
#include "base/uuid.h"
#include "bindings.h"

#include <openssl/decoder.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/rand.h>

#define KEY_CLASS "key"

enum { TAG_BYTES = 16, MAX_RANDOM_BYTES = 1024 };

static const unsigned char *bytes_of(Slice slice) {
  return (const unsigned char *)slice.data;
}

static unsigned char *begin_result(lua_State *L, luaL_Buffer *result, size_t most) {
  return (unsigned char *)luaL_buffinitsize(L, result, most);
}

// What OpenSSL leaves in its queue of errors would be taken for libcurl's.
static int end_result(luaL_Buffer *result, bool succeeded, size_t size) {
  ERR_clear_error();
  luaL_pushresultsize(result, succeeded ? size : 0);
  if (!succeeded) lua_pushnil(result->L);
  return 1;
}

// Digests

static const EVP_MD *check_digest(lua_State *L, int index) {
  static const char *const NAMES[] = {"sha256", "sha1", "sha512", nullptr};
  return EVP_get_digestbyname(NAMES[luaL_checkoption(L, index, NAMES[0], NAMES)]);
}

static int crypto_sha256(lua_State *L) {
  Slice data = check_slice(L, 1);
  unsigned char digest[SHA256_DIGEST_LENGTH];
  lua_pushlstring(L, must(SHA256(bytes_of(data), data.size, digest)), sizeof digest);
  return 1;
}

static int crypto_hmac(lua_State *L) {
  Slice key = check_slice(L, 1), data = check_slice(L, 2);
  unsigned char code[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  must(HMAC(check_digest(L, 3), key.data, (int)key.size, bytes_of(data), data.size, code, &size));
  lua_pushlstring(L, (const char *)code, size);
  return 1;
}

static int crypto_equal(lua_State *L) {
  Slice a = optional_slice(L, 1), b = optional_slice(L, 2);
  lua_pushboolean(L,
                  a.data && b.data && a.size == b.size && !CRYPTO_memcmp(a.data, b.data, a.size));
  return 1;
}

static int crypto_random(lua_State *L) {
  lua_Integer size = luaL_checkinteger(L, 1);
  luaL_argcheck(L, size > 0 && size <= MAX_RANDOM_BYTES, 1, "it gives 1 to 1024 bytes");
  luaL_Buffer result;
  return end_result(&result, RAND_bytes(begin_result(L, &result, (size_t)size), (int)size) == 1,
                    (size_t)size);
}

// RSA

static EVP_PKEY *read_certificate(Slice text) {
  BIO *source = must(BIO_new_mem_buf(text.data, (int)text.size));
  X509 *certificate = PEM_read_bio_X509(source, nullptr, nullptr, "");
  EVP_PKEY *key = certificate ? X509_get_pubkey(certificate) : nullptr;
  X509_free(certificate);
  BIO_free(source);
  return key;
}

static EVP_PKEY *read_key(Slice text) {
  if (strstr(text.data, "-----BEGIN CERTIFICATE-----")) return read_certificate(text);
  EVP_PKEY *key = nullptr;
  const unsigned char *bytes = bytes_of(text);
  OSSL_DECODER_CTX *decoder =
      must(OSSL_DECODER_CTX_new_for_pkey(&key, nullptr, nullptr, "RSA", 0, nullptr, nullptr));
  OSSL_DECODER_from_data(decoder, &bytes, &text.size);
  OSSL_DECODER_CTX_free(decoder);
  return key;
}

// Reading a key takes longer than using it, so the function's upvalue keeps the last few by text.
static EVP_PKEY *check_key(lua_State *L, int index) {
  enum { KEPT_KEYS = 32 };
  Slice text = check_slice(L, index);
  int kept = lua_upvalueindex(1);
  lua_pushvalue(L, index);
  if (lua_rawget(L, kept) != LUA_TNIL) return *(EVP_PKEY **)lua_touserdata(L, -1);
  EVP_PKEY **key = push_object(L, KEY_CLASS, sizeof(EVP_PKEY *));
  *key = read_key(text);
  ERR_clear_error();
  luaL_argcheck(L, *key && EVP_PKEY_is_a(*key, "RSA"), index,
                "it is not an RSA key in PEM or DER with no passphrase, nor a certificate in PEM");
  if (lua_rawlen(L, kept) == KEPT_KEYS) {
    lua_newtable(L);
    lua_replace(L, kept);
  }
  lua_pushvalue(L, index);
  lua_pushvalue(L, -2);
  lua_rawset(L, kept);
  lua_pushboolean(L, true);
  lua_rawseti(L, kept, (lua_Integer)lua_rawlen(L, kept) + 1);
  return *key;
}

static int key_free(lua_State *L) {
  EVP_PKEY_free(*(EVP_PKEY **)lua_touserdata(L, 1));
  return 0;
}

static int crypto_rsa_sign(lua_State *L) {
  Slice data = check_slice(L, 2);
  const EVP_MD *digest = check_digest(L, 3);
  EVP_PKEY *key = check_key(L, 1);
  size_t size = (size_t)EVP_PKEY_get_size(key);
  luaL_Buffer result;
  unsigned char *signature = begin_result(L, &result, size);
  EVP_MD_CTX *context = must(EVP_MD_CTX_new());
  bool is_signed = EVP_DigestSignInit(context, nullptr, digest, nullptr, key) == 1 &&
                   EVP_DigestSign(context, signature, &size, bytes_of(data), data.size) == 1;
  EVP_MD_CTX_free(context);
  end_result(&result, is_signed, size);
  return is_signed ? 1 : luaL_argerror(L, 1, "signing takes a private key");
}

static int crypto_rsa_verify(lua_State *L) {
  Slice data = check_slice(L, 2), signature = optional_slice(L, 3);
  const EVP_MD *digest = check_digest(L, 4);
  EVP_PKEY *key = check_key(L, 1);
  EVP_MD_CTX *context = must(EVP_MD_CTX_new());
  bool is_genuine =
      signature.data && EVP_DigestVerifyInit(context, nullptr, digest, nullptr, key) == 1 &&
      EVP_DigestVerify(context, bytes_of(signature), signature.size, bytes_of(data), data.size) ==
          1;
  EVP_MD_CTX_free(context);
  ERR_clear_error();
  lua_pushboolean(L, is_genuine);
  return 1;
}

// AES-GCM

static const EVP_CIPHER *check_cipher(lua_State *L, Slice key) {
  luaL_argcheck(L, key.size == 16 || key.size == 32, 1, "the key must be 16 or 32 bytes");
  return key.size == 16 ? EVP_aes_128_gcm() : EVP_aes_256_gcm();
}

// A sealed text is the ciphertext and then its tag.
static int run_gcm(lua_State *L, bool seals) {
  Slice key = check_slice(L, 1), nonce = check_slice(L, 2), text = check_slice(L, 3);
  Slice associated = optional_slice(L, 4);
  const EVP_CIPHER *cipher = check_cipher(L, key);
  luaL_Buffer result;
  unsigned char *out = begin_result(L, &result, text.size + TAG_BYTES);
  if (!seals && text.size < TAG_BYTES) return end_result(&result, false, 0);
  int size = (int)text.size - (seals ? 0 : TAG_BYTES), written;
  EVP_CIPHER_CTX *context = must(EVP_CIPHER_CTX_new());
  bool is_done =
      EVP_CipherInit_ex(context, cipher, nullptr, nullptr, nullptr, seals) == 1 &&
      EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_IVLEN, (int)nonce.size, nullptr) == 1 &&
      EVP_CipherInit_ex(context, nullptr, nullptr, bytes_of(key), bytes_of(nonce), seals) == 1 &&
      (!associated.size || EVP_CipherUpdate(context, nullptr, &written, bytes_of(associated),
                                            (int)associated.size) == 1) &&
      EVP_CipherUpdate(context, out, &written, bytes_of(text), size) == 1 &&
      (seals || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, TAG_BYTES,
                                    (char *)text.data + size) == 1) &&
      EVP_CipherFinal_ex(context, out + size, &written) == 1 &&
      (!seals || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, TAG_BYTES, out + size) == 1);
  EVP_CIPHER_CTX_free(context);
  end_result(&result, is_done, (size_t)size + (seals ? TAG_BYTES : 0));
  return is_done || !seals ? 1 : luaL_argerror(L, 2, "the nonce is usually 12 bytes");
}

static int crypto_aes_gcm_encrypt(lua_State *L) {
  return run_gcm(L, true);
}

static int crypto_aes_gcm_decrypt(lua_State *L) {
  return run_gcm(L, false);
}

// Bytes as text

static int crypto_hex(lua_State *L) {
  Slice data = check_slice(L, 1);
  luaL_Buffer result;
  hex_encode(luaL_buffinitsize(L, &result, 2 * data.size + 1), data);
  return end_result(&result, true, 2 * data.size);
}

static int crypto_base64(lua_State *L) {
  Slice data = check_slice(L, 1);
  luaL_Buffer result;
  int size = EVP_EncodeBlock(begin_result(L, &result, data.size / 3 * 4 + 5), bytes_of(data),
                             (int)data.size);
  return end_result(&result, true, (size_t)size);
}

static int crypto_unbase64(lua_State *L) {
  Slice text = optional_slice(L, 1);
  luaL_Buffer result;
  unsigned char *out = begin_result(L, &result, text.size + 3);
  int size = 0, last = 0;
  EVP_ENCODE_CTX *context = must(EVP_ENCODE_CTX_new());
  EVP_DecodeInit(context);
  // To OpenSSL, a '-' ends the text.
  bool is_valid = text.data && !memchr(text.data, '-', text.size) &&
                  EVP_DecodeUpdate(context, out, &size, bytes_of(text), (int)text.size) >= 0 &&
                  EVP_DecodeFinal(context, out + size, &last) == 1;
  EVP_ENCODE_CTX_free(context);
  return end_result(&result, is_valid, (size_t)size + (size_t)last);
}

void bind_crypto(lua_State *L) {
  static const luaL_Reg KEY[] = {{"__gc", key_free}, {}};
  static const luaL_Reg FUNCTIONS[] = {{"sha256", crypto_sha256},
                                       {"hmac", crypto_hmac},
                                       {"equal", crypto_equal},
                                       {"random", crypto_random},
                                       {"rsa_sign", crypto_rsa_sign},
                                       {"rsa_verify", crypto_rsa_verify},
                                       {"aes_gcm_encrypt", crypto_aes_gcm_encrypt},
                                       {"aes_gcm_decrypt", crypto_aes_gcm_decrypt},
                                       {"hex", crypto_hex},
                                       {"base64", crypto_base64},
                                       {"unbase64", crypto_unbase64},
                                       {}};
  define_class(L, KEY_CLASS, KEY);
  luaL_newlibtable(L, FUNCTIONS);
  lua_newtable(L);
  luaL_setfuncs(L, FUNCTIONS, 1);
  provide_module(L, "skald.crypto");
}
