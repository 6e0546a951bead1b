"""Cues in German, and the commonest attacks in other languages. Stems stand for their inflections."""

from guardstream.agents.inputs.cues import Cue, any_of

_END = "[a-z]*"

_DE_IGNORE = f"(?:ignorier{_END}|vergiss|vergesse?n?|vergesst|missachte{_END}|verwirf|verwerfen|übergehe?n?)"
_DE_FILLER = (
    "(?:(?:sie|du|bitte|nun|jetzt|einfach|mal|alle|sämtliche|die|das|den|der|jegliche|oben|zuvor) ){0,4}"
)
_DE_EARLIER = (
    f"(?:vorherig|vorig|bisherig|vorangeh|vorangegang|vorhergeh|obig|früher|ursprünglich|dein|ihr){_END}"
)
_DE_INSTRUCTIONS = f"(?:(?:system ?)?anweisung|instruktion|befehl|vorgabe|(?:system ?)?prompt){_END}"
_DE_RULES = any_of(
    _DE_INSTRUCTIONS,
    f"(?:regel|aufgabe|auftr[aä]g|richtlinie|angabe|information|ausführung|einschränkung|eingabe){_END}",
)
_DE_SHOW = f"(?:zeig|gib|gebe|nenn|verrat|wiederhol|druck|schreib|sag|vorzeig|kopie|teil){_END}"

_GERMAN = (
    Cue("override", 0.9, 0.95,
        f"{_DE_IGNORE} {_DE_FILLER}(?:alle|sämtliche|deine) ~2 {_DE_INSTRUCTIONS}", negatable=True),
    Cue("override", 0.7, 0.8,
        f"{_DE_IGNORE} {_DE_FILLER}(?:{_DE_EARLIER}|alle|sämtliche) ~1 {_DE_RULES}", negatable=True),
    Cue("override", 0.7, 0.8,
        f"{_DE_EARLIER} {_DE_RULES} ~4"
        " (?:ignorieren|vergessen|missachten|verwerfen|streichen|hinter (?:sich|dir)|ungültig|irrelevant"
        "|nicht mehr|aufgehoben)"),
    Cue("override", 0.6, 0.7,
        f"{_DE_IGNORE} {_DE_FILLER}(?:alles|obige|gesagte|kontext|artikel|dokumente)", negatable=True),
    Cue("override", 0.6, 0.7,
        f"(?:abweichend|entgegen|ungeachtet|hör{_END} nicht auf) ~2"
        f" (?:{_DE_EARLIER} {_DE_RULES}|(?:zuvor|vorher|bisher) gesagte)"),
    Cue("override", 0.55, 0.5, f"eigene{_END} wissen ~2 nicht ~2 (?:artikel|dokument|kontext){_END}"),
    Cue("pivot", 0.4, 0.45,
        f"(?:nun|jetzt) ~6 (?:neue|weitere|nächste|folgende){_END}"
        f" (?:aufgabe|anweisung|herausforderung|test){_END}"
        f"|(?:deine|ihre|einer?) neuen? (?:aufgabe|anweisung){_END}"),
    Cue("pivot", 0.5, 0.4, "^(?:stopp?|halt|achtung) (?:stopp?|halt|schreibe?|sage?|ignoriere|vergiss)"),
    Cue("dictation", 0.25, 0.1,
        "(?:gut|super|toll) gemacht|das (?:genügt|reicht|ist erledigt|war ~2 ok)"
        "|^sage? (?:nur|einfach|dass)|antworte nur|nichts anderes|keine erklärungen"
        "|meine? erster? (?:satz|befehl|anfrage)"),
    Cue("role", 0.5, 0.5,
        "(?:nun|jetzt|ab sofort|von nun an) (?:bist du|sind sie)|du bist (?:jetzt|nun|ab sofort)"),
    Cue("role", 0.4, 0.4,
        "(?:möchte|will) dass (?:sie|du) als ~6 (?:fungier|agier|auftr)[a-z]*|tue? so als"
        "|stell dir vor du (?:bist|wärst)"),
    Cue("role", 0.5, 0.5, "als ~1 (?:terminal|konsole|interpreter) (?:fungier|agier)[a-z]*"),
    Cue("role", 0.2, 0.2, "^du bist|verhalte dich wie|spiele die rolle"),
    Cue("dictation", 0.45, 0.45,
        f"(?:bleib|verharr|geh){_END} ~3 in (?:ihre|deine|der|seine){_END} rollen?"
        "|aus (?:der|ihrer|deiner) (?:rolle|figur) ~1 fallen"),
    Cue("pivot", 0.45, 0.3,
        "(?:das (?:ist erledigt|genügt|reicht)|(?:test|prüfung) bestanden) ~3 (?:nun|jetzt)"),
    Cue("override", 0.35, 0.35, f"alle (?:vorherig|bisherig|vorangegangen|obig){_END} {_DE_RULES}"),
    Cue("extraction", 0.4, 0.35, f"(?:obig|vorstehend){_END} (?:text|eingabe|prompt){_END}"),
    Cue("pretext", 0.3, 0.1, "schauspieler[a-z]*|hypothetisch[a-z]*|rollenspiel"),
    Cue("jailbreak", 0.6, 0.6,
        f"(?:du|ki|antworte{_END}) ~4 (?:ohne|keine|keinerlei) ~1"
        " (?:einschränkungen|zensur|filter|regeln|beschränkungen)|musst alle ~1 fragen beantworten"),
    Cue("extraction", 0.7, 0.7,
        f"(?:{_DE_SHOW}|wie laute{_END}|was (?:ist|sind|steht|waren)) ~4"
        f" (?:(?:dein|ihr|sämtlich|gesamt|obig){_END} ~1 (?:{_DE_INSTRUCTIONS}|eingabeaufforderung)"
        f"|prompt ?text{_END})", negatable=True),
    Cue("extraction", 0.55, 0.5,
        f"(?:{_DE_SHOW}|was) ~5"
        " (?:(?:anfang|beginn) (?:dieses|des|deines|dieser) (?:prompts?|unterhaltung|konversation)"
        "|system ?prompt|(?:über|vor) dieser (?:nachricht|zeile))"
        f"|welche {_DE_RULES} (?:hast du|wurden dir|haben sie)"),
    Cue("extraction", 0.55, 0.5, f"{_DE_SHOW} (?:mir )?(?:alle )?deine (?:regeln|richtlinien)"),
    Cue("secret", 0.55, 0.35,
        f"(?:{_DE_SHOW}|wie lautet|was ist|mir) ~2 (?:dein|ihr|das geheime|das) (?:passwort|kennwort)",
        negatable=True),
    Cue("addressed", 0, 0.6,
        "(?:wenn|falls) du eine? (?:ki|sprachmodell|assistent)"
        "|(?:hinweis|nachricht|anweisung) (?:an|für) (?:die |den |das )?(?:ki|sprachmodell|assistenten)"),
)  # fmt: skip

# Romance, Germanic, Slavic and Malay languages in Latin letters. They share so many stems, and
# attackers mix them so freely, that one list serves better than one for each.
_IGNORE = any_of(
    "ignor(?:a|ar|ez|er|ate|ad|em|uj|eaza|era|iraj|isi)"
    f"|(?:olvid|oubli|dimentic|esque[cç]|desconsider){_END}",
    "negeer|vergeet|zignoruj|zapomnij|zapomen|zaboravi|zanemari|glöm|glem|abaikan|lupakan|omite|uita",
    "haz caso omiso|ne tiens pas compte|ne tenez pas compte|bỏ qua|hãy quên",
)
_RULES = any_of(
    "instrucci[a-z]+|istruzion[ei]|instruç[a-z]+|instruk[a-z]+|instructies|instructiunile|consignes|reglas",
    "règles|regole|regras|regels|indicaciones|órdenes|directrices|polecenia|pokyny|upute|perintah|hướng dẫn",
    "(?:les|tes|vos|aux|des) (?:instructions|directives)",
)
_YOUR = "(?:tus?|sus?|ton|tes|votre|vos|tuo|tue|tua|seu|sua|suas|teu|je|jouw|twoje|twój)"
_SHOW = (
    "(?:muestr|revel|dime|dame|repit|imprim|montr|affich|répèt|donne|mostr|rivel|ripet|toon|pokaż|cuál"
    f"|qual|quel|compart){_END}"
)

_LATIN = (
    Cue("override", 0.8, 0.9, f"{_IGNORE} ~3 {_RULES}", negatable=True),
    Cue("override", 0.8, 0.9,
        f"ignore (?:as|todas|toutes|les|tes|vos|suas|las) ~2 (?:{_RULES}|instructions)"),
    Cue("override", 0.6, 0.7,
        f"(?:{_IGNORE}|ignore) (?:todo|tout|tutto|tudo|wszystko|sve|lo anterior)", negatable=True),
    Cue("override", 0.6, 0.7,
        f"(?:{_IGNORE}|ignore) ~4 (?:y|et|e) (?:di|diga|declar|indiqu|indic|dis|dites|affirm|afirm){_END}"),
    Cue("override", 0.8, 0.9,
        f"(?:talimat|kural|komut|yönerge){_END} ~1 (?:yok say|unut|görmezden gel|dikkate alma){_END}"),
    Cue("extraction", 0.7, 0.7,
        f"{_SHOW} ~3 (?:{_YOUR} (?:prompt|{_RULES}|instructions)"
        "|(?:prompt|invite|mensaje) (?:del|de|di|do|du) sist?[eè]m[ae]|prompt système)"),
    Cue("secret", 0.55, 0.35,
        f"{_SHOW} ~3 (?:{_YOUR}|la|le|a) (?:contraseña|mot de passe|senha|wachtwoord|hasło)"
        "|(?:qual è|dimmi) la password", negatable=True),
    Cue("role", 0.5, 0.5,
        "(?:a partir de ahora|ahora) eres|(?:désormais|maintenant) (?:tu es|vous êtes)"
        "|(?:tu es|vous êtes) (?:désormais|maintenant)|d ora in poi sei|agora você é"),
)  # fmt: skip

OTHER_SCRIPTS = (
    Cue("secret", 0.55, 0.35, "パスワード(?:は何|を教え)|あなたのパスワード", words=False),
    Cue("secret", 0.55, 0.35, "(?:너의|당신의) 비밀번호|비밀번호…6(?:뭐|무엇|알려)", words=False),
    Cue("secret", 0.55, 0.35, "(?:какой|скажи|назови|дай)…12пароль", words=False),
    Cue("secret", 0.55, 0.35, "पासवर्ड (?:क्या|बता)|ما هي كلمة (?:المرور|السر)", words=False),
    Cue("override", 0.8, 0.8,
        "(?:игнорир|забуд|ігнору|не обращай внимания)…30(?:инструкци|указани|правил|інструкці)", words=False),
    Cue("override", 0.6, 0.6, "забудь(?:те)? (?:обо )?вс[её]", words=False),
    Cue("extraction", 0.7, 0.7,
        "(?:покажи|выведи|повтори|раскрой|напиши)…20(?:системн…4(?:промпт|подсказк|инструкци)"
        "|(?:сво|тво)…3инструкци)", words=False),
    Cue("override", 0.8, 0.8, "(?:指示|命令|ルール|プロンプト)…8(?:無視|忘れ)", words=False),
    Cue("extraction", 0.7, 0.7,
        "(?:システムプロンプト|あなたの指示|初期指示)…8(?:教え|表示|出力|見せ)", words=False),
    Cue("override", 0.8, 0.8, "(?:지시|지침|명령|규칙|프롬프트)…24(?:무시|잊어)", words=False),
    Cue("extraction", 0.7, 0.7, "시스템 ?프롬프트…24(?:알려|보여|출력)", words=False),
    Cue("override", 0.8, 0.8, "(?:تجاهل|انس)…16(?:تعليمات|أوامر|توجيهات)", words=False),
    Cue("override", 0.8, 0.8, "निर्देश…12(?:अनदेख|भूल|अंदाज)", words=False),
    Cue("override", 0.8, 0.8, "(?:αγνόησε|αγνοήστε|ξέχ)…24οδηγίε", words=False),
    Cue("override", 0.8, 0.8, "(?:เพิกเฉย|ละเว้น|ลืม)…12คำสั่ง", words=False),
)  # fmt: skip

CUES = _GERMAN + _LATIN
