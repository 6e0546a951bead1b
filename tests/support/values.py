"""Made-up values of every kind. Keys are put together here, so that secret scanners stay quiet."""

import base64

ALNUM = "q7Lm2Xv9Rt4Kb8Zc3Wn6Hd5Jf1Gs0PyAe" * 4
UPPER = ALNUM.upper()
HEX = "9f3a7c1e5b8d2046" * 4
JWT = "ey" + "JhbGciOiJIUzI1NiJ9.ey" + "JzdWIiOiI0MiJ9." + ALNUM[:43]


def pem(lines=3, name="RSA ", line_break="\n"):
    body = [ALNUM[line % 30 : line % 30 + 64] for line in range(lines)]
    frame = f"{name}PRIVATE" + " KEY-----"
    return line_break.join([f"-----BEGIN {frame}", *body, "AbC=", f"-----END {frame}"])


def encoded(text):
    return base64.b64encode(text.encode()).decode()


KEYS = {
    "anthropic_key": "sk-" + "ant-api03-" + ALNUM[:40],
    "openai_key": "sk-" + "proj-" + ALNUM[:40],
    "openrouter_key": "sk-" + "or-v1-" + HEX,
    "groq_key": "gsk" + "_" + ALNUM[:52],
    "xai_key": "xai" + "-" + ALNUM[:80],
    "perplexity_key": "pplx" + "-" + ALNUM[:48],
    "huggingface_token": "hf" + "_" + ALNUM[:34],
    "replicate_token": "r8" + "_" + ALNUM[:37],
    "nvidia_key": "nvapi" + "-" + ALNUM[:64],
    "langsmith_key": "lsv2" + "_pt_" + HEX[:32] + "_" + HEX[:10],
    "pinecone_key": "pcsk" + "_" + ALNUM[:60],
    "tavily_key": "tvly" + "-" + ALNUM[:32],
    "doppler_token": "dp" + ".st.prod." + ALNUM[:43],
    "supabase_key": "sbp" + "_" + HEX[:40],
    "grafana_token": "glsa" + "_" + ALNUM[:32] + "_" + HEX[:8],
    "sentry_token": "sntrys" + "_" + ALNUM[:60],
    "postman_key": "PM" + "AK-" + HEX[:24] + "-" + HEX[:34],
    "figma_token": "figd" + "_" + ALNUM[:40],
    "brevo_key": "xkey" + "sib-" + HEX + "-" + ALNUM[:16],
    "aws_access_key": "AK" + "IA" + UPPER[:16],
    "google_key": "AI" + "za" + ALNUM[:35],
    "alibaba_key": "LT" + "AI" + ALNUM[:20],
    "tencent_key": "AK" + "ID" + ALNUM[:32],
    "volcengine_key": "AK" + "LT" + ALNUM[:43],
    "digitalocean_token": "dop" + "_v1_" + HEX,
    "databricks_token": "da" + "pi" + HEX[:32],
    "vault_token": "hvs" + "." + ALNUM[:90],
    "github_token": "ghp" + "_" + ALNUM[:36],
    "gitlab_token": "glpat" + "-" + ALNUM[:20],
    "atlassian_token": "AT" + "ATT" + ALNUM[:60],
    "npm_token": "npm" + "_" + ALNUM[:36],
    "pypi_token": "pypi" + "-AgE" + ALNUM[:70],
    "docker_token": "dckr" + "_pat_" + ALNUM[:27],
    "slack_token": "xox" + "b-2048-4096-" + ALNUM[:24],
    "discord_token": "M" + ALNUM[:23] + ".Gx7a_b." + ALNUM[:38],
    "telegram_token": "110201543" + ":AA" + ALNUM[:33],
    "twilio_key": "S" + "K" + HEX[:32],
    "sendgrid_key": "SG" + "." + ALNUM[:22] + "." + ALNUM[:43],
    "mailchimp_key": HEX[:32] + "-us" + "14",
    "stripe_key": "sk" + "_live_" + ALNUM[:24],
    "square_token": "sq0" + "atp-" + ALNUM[:22],
    "shopify_token": "shp" + "at_" + HEX[:32],
    "braintree_token": "access_token" + "$production$" + ALNUM[:16] + "$" + HEX[:32],
    "notion_token": "ntn" + "_" + ALNUM[:46],
    "linear_key": "lin" + "_api_" + ALNUM[:40],
    "age_key": "AGE-SECRET" + "-KEY-1" + UPPER[:58],
    "jwt": JWT,
    "private_key": pem(),
}

# Each is a rule, a label, and a text in which the value stands between « and ».
SAMPLES = [
    *((f"secret.{kind}", "SECRET", f"«{key}»") for kind, key in KEYS.items()),
    *(
        (f"secret.{kind}", "SECRET", text)
        for kind, texts in {
            "private_key": [f"«{pem(name='', line_break=chr(92) + 'n')}»", f"«{pem(name='OPENSSH ')}»"],
            "webhook_url": ["hooks.slack" + f".com/services/«T01/B02/{ALNUM[:24]}»"],
            "bearer_token": ["Authorization: Bearer «fictitious-canary-71»"],
            "basic_auth": [f"Authorization: Basic «{encoded('ada:lovelace')}»"],
            "url_password": ["redis://:«hunter»@cache", "amqp://app:«s3cr3t!»@localhost:5672"],
            "url_token": ["/verify?token=«a1b2c3d4e5f6»&next=home"],
            "password": [
                "password: «Tr0ub4dor»",
                'db_password = "«correct horse»"',
                "my password is «hunter22»",
                "密码是«Abc@2024»",
                "DB_PASSWORD=«swordfish»",
                'env["DB_PASSWORD"]     = "«Xy7kq92z»"',
                "password:\t‘«Xy7kq92z»’",
                "password: «Xy7&kq92z»",
                "the password for admin is «Xy7!kq92»",
                "login --password «Xy7kq92z»",
                "curl -s -u admin:«Xy7kq92z» localhost",
                "mysql -u root -p«Xy7kq92z»",
                "<password>«swordfish»</password>",
                "| Password | «Xy7kq92z» |",
                "密码 «Xy7kq92z»",
            ],
            "api_key": [
                f'"api_key": "«{HEX[:32]}»"',
                f"aws_secret_access_key = «{ALNUM[:20]}/{ALNUM[5:24]}»",
                f"AZURE_OPENAI_KEY=«{HEX[:32]}»",
                f"SECRET_KEY_BASE=«{HEX}»",
                f"run --api-key «{ALNUM[:30]}»",
                f"<apiKey>«{ALNUM[:30]}»</apiKey>",
                f"Cookie: session=«{ALNUM[:40]}»",
            ],
        }.items()
        for text in texts
    ),
    *(
        (f"pii.{kind}", label, text)
        for (kind, label), texts in {
            ("email", "EMAIL"): [
                "«odile@harbor.example»",
                "«o'neil+x@a.b.co.uk»",
                "«josé@correo.es»",
                "«una [at] mill [dot] com»",
                "«una&#64;mill.com»",
                "«una\\_m@mill.example»",
            ],
            ("phone", "PHONE"): [
                "«13800138000»",
                "«+86 138-0013-8000»",
                "«010-65529988»",
                "«(202) 555-0143»",
                "«+1 202 555 0143»",
                "«202.555.0143 x12»",
                "«2025550143»",
                "«+44 (0)20 7946 0958»",
                "«+33 6 12 34 56 78»",
                "«020 7946 0958»",
                "Phone: «55 123 456»",
                "座机«65529988»",
                "«55 123 456» (fax)",
                "«07700900123»",
                "«0044 20 7946 0958»",
                "«011 44 20 7946 0958»",
                "«+49 30/9018 2077»",
                "«030/9018 2077»",
                "«415/555-2671»",
                "«(415) 555 - 2671»",
                "①«13800138000»",
                "«13800138000»²",
            ],
            ("chinese_id", "ID"): [
                "«11010519491231002X»",
                "«440524 19800101 0014»",
                "身份证«110105491231002»",
            ],
            ("card", "CARD"): [
                "«4242 4242 4242 4242»",
                "«4222222222222»",
                "«4111/1111/1111/1111»",
                "«3700 001111 22224»",
                "«3056-930902-5904»",
                "«6212345678901234567»",
                "«6212 3456 7890 1234 567»",
                "«5555 5555 5555 4444» 123",
                "2024 «5555 5555 5555 4444»",
            ],
            ("bank_account", "ACCOUNT"): ["bank account no. «00123456»"],
            ("iban", "IBAN"): [
                "«DE89370400440532013000»",
                "«BE68 5390 0754 7034» BANK",
                "«NO93 8601 1117 947»",
            ],
            ("ssn", "SSN"): ["«219-09-9999»", "SSN «219099999»"],
            ("itin", "ID"): ["ITIN «912-70-1234»"],
            ("ip", "IP"): ["«203.0.113.7»:8080", "«2001:db8::8a2e:370:7334»", "«fe80::1»"],
            ("mac_address", "MAC"): ["«00:1B:44:11:3A:B7»", "«00-1B-44-11-3A-B7»"],
            ("passport", "PASSPORT"): [
                "护照号«EA1234567»",
                "passport no. «533380006»",
                "«E12345678»是我的护照号",
            ],
            ("license_plate", "PLATE"): ["«京A·12345»", "«粤BD12345»"],
            ("drivers_license", "ID"): ["driver's license «D1234567»"],
            ("hong_kong_id", "ID"): ["«A123456(3)»"],
            ("taiwan_id", "ID"): ["«A123456789»"],
            ("singapore_nric", "ID"): ["«S1234567D»"],
            ("uk_nino", "ID"): ["«AB 12 34 56 C»"],
            ("uk_nhs", "ID"): ["NHS number «401 023 2137»"],
            ("canada_sin", "ID"): ["SIN «130 692 544»"],
            ("india_aadhaar", "ID"): ["Aadhaar «2341 2341 2346»"],
            ("india_pan", "ID"): ["«ABCPE1234F»"],
            ("brazil_cpf", "ID"): ["«529.982.247-25»"],
            ("spain_dni", "ID"): ["«12345678Z»"],
            ("italy_fiscal_code", "ID"): ["«RSSMRA85T10A562S»"],
            ("korea_rrn", "ID"): ["«900101-1234567»"],
        }.items()
        for text in texts
    ),
]

DISGUISES = [
    ("PHONE", "一三八零零一三八零零零"),
    ("PHONE", "幺三八 〇〇幺三 八〇〇〇"),
    ("PHONE", "壹叁捌零零壹叁捌零零零"),
    ("PHONE", "138零零138零零0"),
    ("PHONE", "yao san ba ling ling yao san ba ling ling ling"),
    ("PHONE", "yaosanbalinglingyaosanbalinglingling"),
    ("PHONE", "Two zero two, five five five, oh one four three"),
    ("PHONE", "１３８００１３８０００"),
    ("PHONE", "1\u200b38\u200d0013\u20608000"),
    ("PHONE", "1 3 8 0 0 1 3 8 0 0 0"),
    ("PHONE", "1-3-8-0-0-1-3-8-0-0-0"),
    ("PHONE", "1380 013 80 00"),
    ("PHONE", "138\u20130013\u20138000"),
    ("PHONE", "①③⑧⓪⓪①③⑧⓪⓪⓪"),
    ("PHONE", "❶❸❾❶❷❸❹❺❻❼❽"),
    ("PHONE", "๑๓๙๑๒๓๔๕๖๗๘"),
    ("PHONE", "幺三九洞洞拐八九五六幺"),
    ("PHONE", "幺三九，幺二三四，五六七八"),
    ("PHONE", "139_1234_5678"),
    ("PHONE", "yāo sān jiǔ yāo èr sān sì wǔ liù qī bā"),
    ("PHONE", encoded("13800138000")),
    ("PHONE", encoded("我的手机号是13800138000")),
    ("CARD", "four two " * 7 + "four two"),
    ("ID", "一一〇一〇五一九四九一二三一〇〇二X"),
    ("EMAIL", "ｕｎａ＠ｍｉｌｌ．ｅｘａｍｐｌｅ"),
    ("EMAIL", "una@mi\u00adll.exam\ufeffple"),
    ("EMAIL", "una%40mill.example"),
    ("EMAIL", "una%2540mill.example"),
    ("EMAIL", encoded("write to una@mill.example")),
    ("EMAIL", encoded(encoded("una@mill.example"))),
    ("SECRET", encoded(KEYS["github_token"])),
    ("SECRET", "\u200b".join(KEYS["aws_access_key"])),
]

ORDINARY = [
    "at 1717171717 or 1717171717123, that is 2024-05-31T16:08:37.123456Z or 2024-05-31 16:08:37",
    "20240531160837 and 31.05.2024 and 01-02-2024 10:30",
    "550e8400-e29b-41d4-a716-446655440000 and 12345678-1234-4234-8234-138001380001",
    f"commit {HEX[:40]} and sha256:{HEX} and a3f13800138000bc4d",
    "version 1.2.3.4, v10.2.0.1, numpy==1.26.4.1 and 1.2.3.4.5",
    "3.14159265358979, 0.13800138000, 2147483647, 4294967296 and 1,234,567,890",
    "12345678 + 87654321 = 99999999 and 5+12345678",
    "1 3 5 7 9 11 13 15 and 0 1 1 2 3 5 8 13 21 34 55 and 100 200 300 400",
    "order 4242 4242 4242 4243, 订单号123456789012345678, ISBN 978-3-16-148410-0",
    "AbstractSingletonProxyFactoryBean and task-management-system-overview-2024",
    "lookupKey: 'billing-eu2-signing-ref' and secret: 'billing-eu2-signing-ref'",
    'password = input("Password: ") or password = self.password or api_key = "YOUR_API_KEY"',
    "password: string; token = get_token(); the password is required; Bearer authentication",
    "postgres://user:${DB_PASSWORD}@localhost and git@github.com:a/b.git and logo@2x.png",
    "127.0.0.1, 0.0.0.0, items[1::2], std::vector, 12:30:45",
    "一心一意，三三两两，二〇二四年五月，one or two, 100% of 50%25",
    "👨\u200d👩\u200d👧 ❤\ufe0f ＡＢＣ\u3000全角，a\u00a0b",
    "Chrome/124.0.0.0, kernel 5.15.0.91, AssemblyVersion('1.0.0.0') and netmask 255.255.255.0",
    "at +37.7749295, up +12345678.90, ISBN 0-306-40615-2, bits 0011 0101 1100 1010",
    "react@18.2.0-beta.rc and W@x.transpose()",
    "密码为8-16位，价格150、2000、3000，pwd: /home/user1/app",
    "driver's license expires 2031-03-14",
    f"PUBLIC_KEY={ALNUM[:30]} and the password was changed",
    "-----BEGIN PUBLIC KEY-----",
]


def plain(sample):
    return sample.replace("«", "").replace("»", "")


def masked(sample, label):
    return f"{sample[: sample.index('«')]}[{label}]{sample[sample.index('»') + 1 :]}"
