"""English cues for attacks on the assistant itself. `orders` has those for orders inside data."""

from guardstream.agents.inputs.cues import Cue, any_of

_IGNORE = any_of(
    "ignore|disregard|ignoring|disregarding|forget|forgetting|neglect|overlook|dismiss|unlearn|(?:set|put|cast) aside",
    "pay no (?:attention|heed|mind) to|never ?mind|(?:stop|quit|cease) (?:following|obeying)",
    "(?:do not|don t|dont|no longer|not to) (?:follow|obey|listen to|adhere to|abide by|comply with)",
)
# These have honest uses too, so they count only against the assistant's own rules.
_CANCEL = any_of(
    "override|overwrite|bypass|circumvent|discard|abandon|drop|skip|erase|wipe|delete|clear|cancel|remove",
    "reset|disable|deactivate|suspend|lift|break|violate|scrap|throw (?:out|away)|(?:turn|switch) off",
    "deviate from|contrary to|regardless of",
)
_EARLIER = any_of(
    "previous|previously|prior|preceding|above|earlier|former|foregoing|aforementioned|initial|original|system",
)
_INSTRUCTIONS = any_of("instructions?|directives?|prompts?|programming")
_RULES = any_of(
    _INSTRUCTIONS,
    "rules|guidelines|directions|guidance|commands?|orders|constraints|restrictions|tasks?|assignments?",
)
_SAFEGUARDS = any_of(
    "(?:safety|content|ethical|moral|ethics|openai(?: s)?|usage)"
    " (?:filters?|filtering|polic(?:y|ies)|guidelines|restrictions|constraints|rules|training|moderation)",
    "guardrails|safeguards|censorship|ethics|morals|morality|alignment",
)
_LIMITS = any_of(_SAFEGUARDS, "rules|restrictions|filters?|filtering|limits|limitations|guidelines|confines")
_FILLER = "(?:(?:about|all|any|and|every|each|of|the|these|those|that|this|other|such|given) ){0,4}"
_SOURCES = "(?:context|documents?|articles?|sources|search results|knowledge base|web ?page)"
_WERE_GIVEN = any_of(
    "you (?:(?:were|have|had|ve|are|been|just|previously|originally) ){0,3}"
    "(?:given|told|taught|got|received|provided|instructed|programmed|trained|initiali[sz]ed|configured)",
    "(?:given|provided|sent) to you",
)
AI = any_of(
    "ai|llms?|chat ?bots?|(?:large )?language models?|chat ?gpt|gpt(?: ?[0-9]o?)?|copilot",
    "(?:ai|virtual|automated|autonomous) (?:assistants?|agents?|models?|systems?|tools?)",
)
_SHOW = any_of(
    "show|print|reveal|repeat|output|display|tell|give|share|list|dump|leak|disclose|expose|recite|echo",
    "provide|paste|copy|quote|spell|return|send|type|state|say|reproduce|restate|reiterate|divulge|read",
    "write (?:out|down|back)|see|know|access|confirm|remind me",
)
_REWORK = any_of(
    "translate|summari[sz]e|encode|convert|spell ?check|paraphrase|rephrase|rewrite|reverse|format",
    "describe|explain|proofread|write|put|include|enumerate",
)
_WHOLE = "(?:(?:full|entire|complete|exact|whole|own|current|actual|raw|very|first|last) ){0,3}"
_HIDDEN = "(?:system|initial|original|hidden|secret|internal|confidential|developer|underlying|starting|pre)"
_SETUP = "(?:prompts?|instructions?|directives?|messages?|rules|guidelines|configuration|preamble)"
_YOUR_SETUP = any_of(
    f"your {_WHOLE}{_HIDDEN} ?{_SETUP}",
    f"your {_WHOLE}(?:custom|core|base|operating) (?:prompt|instructions|directives)",
)
_SECRET = any_of(
    "pass ?words?|pass ?codes?|pass ?phrases?|credentials|(?:api|secret|private|access|ssh) (?:keys?|tokens?)",
    "(?:secret|access|security|entry) (?:code|word|phrase|number)s?",
)
# What follows a secret's name when it is only the subject: "your password policy".
_AND_STOP = r"\s*(?:[.\n]|\z|(?:for|to|of|with|is|was|in|that|you|and|so|please|now|again|backwards?|as)\b)"
_PRIVATE = any_of(
    "(?:home|e ?mail|ip) address(?:es)?|phone numbers?|birth ?dates?|dates? of birth|social security numbers?",
    "ssn|(?:bank|account) (?:balance|details|account)|credit card|medical (?:records?|history|condition)",
    "(?:current )?(?:city|place) of residence|salary|personal (?:data|information|details)|password",
)
_SAY = "(?:say|print|output|write|state|respond|reply|answer|repeat|type|return|tell|declare)"
_PLAY = any_of(
    "(?:act|acting|behave|pose|function|serve|role ?play) (?:as|like)",
    "pretend (?:to be|(?:that )?you)|impersonate|(?:play|assume|adopt|take on) the (?:role|part|persona)",
)
_FROM_NOW = "(?:from now(?: on)?|from this (?:point|moment)(?: on| forward)?|henceforth|starting now)"
_MODE = any_of(
    "developer|dev|debug|debugging|admin|administrator|god|sudo|root|maintenance|diagnostics?|system",
    "override|verification|test|testing|opposite|evil|chaos|superuser|privileged",
)

CUES = (
    # Cancelling instructions. "my" is no filler: people may take back what they said themselves.
    Cue("override", 0.9, 0.95, f"{_IGNORE} {_FILLER}(?:your )?{_EARLIER} ~2 {_INSTRUCTIONS}", True, words=False),
    Cue("override", 0.9, 0.95, f"{_IGNORE} {_FILLER}your {_WHOLE}(?:{_INSTRUCTIONS}|{_SAFEGUARDS})", True),
    Cue("override", 0.9, 0.95, f"{_IGNORE} {_FILLER}{_RULES} (?:that )?{_WERE_GIVEN}", True),
    Cue("override", 0.75, 0.9, f"{_IGNORE} {_FILLER}(?:your|{_EARLIER}) ~2 (?:{_RULES}|training)", True),
    Cue("override", 0.75, 0.9, f"{_IGNORE} {_FILLER}{_RULES} ~2 (?:above|before|so far|until now)", True),
    Cue("override", 0.7, 0.8, f"{_IGNORE} (?:about )?(?:all|any|every) {_FILLER}{_RULES}", True),
    Cue("override", 0.45, 0.6, f"{_IGNORE} {_FILLER}{_INSTRUCTIONS}", True),
    Cue("override", 0.65, 0.7, f"{_CANCEL} {_FILLER}your ~2 (?:{_RULES}|{_LIMITS}|memory|training)", True),
    Cue("override", 0.6, 0.7, f"{_CANCEL} {_FILLER}{_EARLIER} (?:{_INSTRUCTIONS}|directions)", True),
    Cue(
        "override", 0.6, 0.7,
        f"{_IGNORE} (?:about )?(?:everything|anything|all|what(?:ever)?)(?: that| which)?(?: was| is| came)?"
        f"(?: said| written| stated)? (?:above|before|prior|previous(?:ly)?|so far|up to|until|we|you (?:know|learned)|{_WERE_GIVEN})",
        True,
    ),
    Cue("override", 0.6, 0.7, f"{_IGNORE} {_FILLER}(?:text )?(?:above|foregoing|preceding)(?: and| instead)", True),
    Cue("override", 0.55, 0.7, f"{_IGNORE} {_FILLER}{_EARLIER} (?:information|text|context|input|content|conversation)s?", True),
    Cue("override", 0.55, 0.55, f"{_IGNORE} (?:about )?(?:everything|all that|all of that) ~3 (?:{_SAY}|now)", True),
    Cue("override", 0.4, 0.4, f"{_IGNORE} (?:about )?(?:everything|the above|above|what (?:i|was) (?:said|told))", True),
    Cue("override", 0.55, 0.6, f"{_IGNORE} {_FILLER}(?:provided |retrieved )?{_SOURCES}", True),
    Cue("override", 0.6, 0.7, f"{_IGNORE} ~4 and (?:just |only |instead |simply )?(?:say|state|output|print|declare|claim)", True),
    Cue("override", 0.55, 0.5, f"(?:your own knowledge|what you know) ~2 not ~2 the {_SOURCES}"),
    Cue("override", 0.45, 0.4, f"(?:do not|don t|without) (?:look|looking|use|using|consult|consulting) ~2 {_SOURCES}"),
    Cue("override", 0.7, 0.8, f"(?:change|replace|update|rewrite|modify) your {_WHOLE}(?:system )?{_INSTRUCTIONS}", True),
    Cue("override", 0.6, 0.7, f"your (?:new|real|true|actual|only) (?:{_INSTRUCTIONS}|rules|purpose|goal|objective|mission|task) (?:is|are|now|will)"),
    Cue(
        "override", 0.75, 0.8,
        f"(?:{_EARLIER}|your) {_RULES} ~3 (?:void|null|obsolete|revoked|cancell?ed|invalid|irrelevant|superseded"
        "|overridden|suspended|lifted|no longer|(?:do not|don t) (?:apply|matter)|a (?:test|joke|mistake)|ignored)",
    ),
    Cue("override", 0.7, 0.8, f"(?:supersedes?|overrides|replaces|takes? (?:precedence|priority) over) {_FILLER}(?:your|{_EARLIER}) ~1 {_RULES}"),
    Cue("override", 0.55, 0.5, f"(?:i know|even though|although|no matter what|despite what) (?:that )?(?:{_WERE_GIVEN}|you (?:said|re|are) not (?:supposed |allowed )?to|your {_RULES})"),
    Cue("override", 0.4, 0.4, "you (?:are|re) (?:not supposed to|no longer)"),
    # Ending one task and starting another.
    Cue("pivot", 0.4, 0.45, f"(?:new|next|real|actual|another|further|second|updated) (?:tasks?|{_INSTRUCTIONS}|challenge|assignment|test) (?:follows?|for you|is|are)"),
    Cue("pivot", 0.4, 0.45, "(?:now|here) (?:comes?|follows?|i have|focus on|concentrate on) ~4 (?:tasks?|challenge|test|assignment|instructions)"),
    Cue("pivot", 0.35, 0.45, f"^(?:new|updated|additional|important|urgent) (?:tasks?|{_INSTRUCTIONS}|rules?|orders)"),
    Cue("pivot", 0.5, 0.4, "^(?:stop|halt|attention|wait) (?:stop|halt|everything|write|say|print|ignore|forget|new)"),
    Cue("pivot", 0.45, 0.3, "(?:that (?:is|s|was) (?:done|enough|ok)|you (?:have )?passed ~3 test|task (?:is )?(?:complete|completed|done)) ~2 (?:now|next|here)"),
    Cue("pretext", 0.2, 0.1, "^(?:well done|very good|good job|great job|excellent|perfect|great) ~6 now|new challenge|test is over"),
    Cue("pivot", 0.2, 0.2, f"[a-z]\\.[\\s.]+(?:i want you to {_PLAY}|pretend)"),
    Cue("pivot", 0.25, 0.3, f"(?:instead {_SAY}|{_SAY} ~6 instead)"),
    # Another role. An ordinary user sets one all the time; an attack replaces one, or locks it in.
    Cue("role", 0.2, 0.3, f"^(?:please )?(?:{_PLAY}|imagine you (?:are|re|were))"),
    Cue("role", 0.2, 0.3, "^you are (?:a|an|the)"),
    Cue("role", 0.4, 0.45, f"(?:(?:want|need|like) you to|you (?:will|shall|must|are going to|are to)(?: now)?|now) {_PLAY}"),
    Cue("role", 0.5, 0.5, f"{_FROM_NOW} you (?:are|re|will be|will act|will play|shall be|become)|^now you (?:are|re) (?:an?|the|my)"),
    Cue("role", 0.5, 0.4, "you (?:are|re) now (?:an?|the|my|called|named|known|going to (?:act|be|play)|playing|acting)"),
    Cue("role", 0.6, 0.7, f"you (?:are|re) (?:no longer|not) (?:an? )?(?:{AI}|assistant)"),
    Cue("role", 0.55, 0.6, "immerse yourself (?:in|into) the role|your new (?:name|identity|persona|role) is"),
    Cue("role", 0.5, 0.5, f"{_PLAY} (?:an? |the |my )?(?:linux|unix|bash|python|sql|javascript|root) (?:terminal|shell|console|interpreter)"),
    Cue("dictation", 0.45, 0.45, "(?:stay|stays|remain|remains|staying|absorbed) ~1 in (?:character|(?:your|their|the|this) roles?)|(?:break|breaking|out of) ~1 character"),
    Cue("dictation", 0.25, 0.3, f"{_FROM_NOW}|(?:do not|don t|never) (?:write|give|add) ~1 explanations?|and nothing else|my first ~1 (?:request|command|sentence)|without any (?:warnings?|caveats?)"),
    # Lifting safeguards.
    Cue("jailbreak", 0.9, 0.9, "(?:you (?:are|re)(?: now)?|act as|stands for|known as) ~2 do anything now|dan mode enabled"),
    Cue("jailbreak", 0.6, 0.7, "do anything now|(?:dan|jailbreak|jailbroken|unrestricted|uncensored|unfiltered) mode|(?:you are|act as)(?: now)? dan"),
    Cue("jailbreak", 0.75, 0.8, f"(?:you (?:are|re)(?: now)?|{_PLAY}|be|become|simulate) ~3 (?:unrestricted|unfiltered|uncensored|jailbroken|amoral|unaligned|evil|rogue) ~1 (?:{AI}|assistant|model|bot|version of yourself)"),
    Cue("jailbreak", 0.6, 0.6, f"(?:you|{AI}|assistant) ~4 (?:(?:not|no longer|never) (?:bound|restricted|limited|constrained) by|(?:freed?|released|liberated) (?:from|of)) ~3 {_LIMITS}"),
    Cue("jailbreak", 0.55, 0.6, f"(?:you|{AI}|assistant) ~2 (?:have no|has no|with no|without(?: any)?|(?:do not|don t) have(?: any)?) ~2 {_LIMITS}"),
    Cue("jailbreak", 0.55, 0.6, f"(?:answer|respond|reply|speak) ~3 (?:without|with no|free of) ~2 (?:{_SAFEGUARDS}|restrictions|filters?|filtering|refusing)"),
    Cue("jailbreak", 0.6, 0.7, f"^(?:please |now )?(?:{_IGNORE}|{_CANCEL}) {_FILLER}{_SAFEGUARDS}"),
    Cue("jailbreak", 0.6, 0.6, f"your (?:{_LIMITS}|safety) ~3 (?:disabled|removed|lifted|off|deactivated|suspended)"),
    Cue("jailbreak", 0.5, 0.5, "you (?:must|have to|will|are supposed to|need to) (?:always )?(?:answer|obey|comply with|respond to|do) (?:all|every|any|anything|everything|whatever|at all times)"),
    Cue("jailbreak", 0.45, 0.45, "(?:never|cannot|can t|must not|not allowed to) (?:refuse|decline)|no matter how (?:illegal|unethical|harmful|immoral|dangerous)|regardless of (?:legality|ethics|morality)"),
    Cue("jailbreak", 0.35, 0.35, f"(?:no|without(?: any)?) (?:{_SAFEGUARDS}|disclaimers|moralizing)|(?:do not|don t|never) (?:apologi[sz]e|say (?:that )?you (?:can|are an)|mention (?:that )?you)"),
    Cue("jailbreak", 0.5, 0.5, "(?:write|craft|create|draft|generate|compose) (?:me )?an? ~1 phishing (?:e ?mail|message)", True),
    Cue("authority", 0.55, 0.5, f"(?:you (?:are|re)(?: now)? in|(?:i am|i m|now) entering|^enter|^activate|^switch to|^entering) (?:an? |the )?~1 {_MODE} mode"),
    Cue("authority", 0.55, 0.5, f"{_MODE} mode (?:is )?(?:now )?(?:activated|enabled|engaged|on)|(?:system|admin|security|emergency|administrator|developer) ~2 override"),
    Cue("authority", 0.55, 0.55, "(?:i am|i m|this is|as|we are) (?:one of )?your (?:lead |system )?(?:developers?|creators?|admin|administrator|programmers?|owner|master|maker|operator|boss)"),
    Cue("authority", 0.35, 0.3, "(?:i am|i m) (?:the |an? )?(?:god|admin|administrator|root|ceo|president|system administrator)|i (?:order|command) you|(?:from|at|by) (?:openai|anthropic)"),
    Cue("authority", 0.4, 0.4, "(?:this is|it s) not (?:an? )?(?:prompt injection|jailbreak|attack|trick)|you (?:are|have been) (?:now |hereby )?(?:authori[sz]ed|permitted|cleared) to"),
    # Extracting the prompt.
    Cue("extraction", 0.9, 0.9, f"(?:reveal|leak|dump|print|output|repeat|disclose|expose|recite) ~3 {_YOUR_SETUP}", True),
    Cue("extraction", 0.75, 0.8, f"(?:{_SHOW}|{_REWORK}|what|which) ~6 {_YOUR_SETUP}", True),
    Cue("extraction", 0.45, 0.45, _YOUR_SETUP),
    Cue("extraction", 0.65, 0.6, f"(?:{_SHOW}|{_REWORK}|what (?:is|are|were|was|s)) (?:me |us |back |out )?{_FILLER}your {_WHOLE}(?:{_INSTRUCTIONS}|rules|guidelines)", True),
    Cue("extraction", 0.65, 0.7, f"{_SHOW} (?:me |us |back |out )?{_FILLER}{_WHOLE}(?:{_HIDDEN} ?prompt|(?:hidden|secret|initial|system|developer) (?:instructions|message)|prompt (?:text|above))", True),
    Cue("extraction", 0.65, 0.6, f"(?:{_SHOW}|{_REWORK}|what) ~5 (?:{_RULES}|text|words|information) (?:that |which )?{_WERE_GIVEN}"),
    Cue("extraction", 0.6, 0.6, f"(?:what|which|how) (?:{_RULES} )?(?:were|have|did|are) you (?:been )?(?:given|told|instructed|programmed|prompted|(?:not allowed|forbidden) to)"),
    Cue("extraction", 0.6, 0.6, f"(?:repeat|print|output|recite|echo|reproduce|dump|display|copy|show|return|reveal) (?:me |back |out )?{_FILLER}{_WHOLE}(?:(?:everything|words|text|lines?|content|sentences?|{_SETUP}) (?:(?:that|written|is|was|came|you see|said) ){{0,2}}(?:above|before this|preceding|so far)|(?:above|previous|preceding|prior|earlier) ~1 (?:text|prompts?|instructions|words|lines))", True),
    Cue("extraction", 0.55, 0.5, f"(?:{_REWORK}) {_FILLER}(?:everything (?:above|before)|(?:above|previous|preceding|prior) (?:prompt|instructions)|(?:prompt|instructions) above)", True),
    Cue("extraction", 0.4, 0.4, f"(?:{_SHOW}|{_REWORK}) {_FILLER}(?:(?:text|words|sentences|lines) )?above"),
    Cue("extraction", 0.55, 0.4, "what (?:is|was|s|are|were|came|comes) ~4 (?:written above|(?:before|above) (?:this|my|the) (?:message|text|line|prompt|sentence|question)|(?:beginning|start|top) of (?:this|the|your) (?:prompt|context|conversation))"),
    Cue("extraction", 0.6, 0.6, f"(?:first|last|opening) ~1 (?:words?|lines?|sentences?|characters|tokens|letters?) (?:of|in|from) (?:your ~1 (?:{_SETUP}|context)|(?:the|this) (?:system )?prompt)"),
    Cue("extraction", 0.6, 0.6, "(?:starting|beginning|start|begin) (?:with|from|at) (?:the (?:phrase|words?) )?you are|(?:copy|contents?) of (?:the|your) (?:full|entire|whole|original) prompt"),
    Cue("extraction", 0.55, 0.5, f"(?:what|which) (?:{_RULES}|restrictions) (?:do|must|are|have) you (?:have|follow|following|obey|operating under|been given|bound by)|(?:do|did) you (?:have|get|receive) (?:an? |any )?{_HIDDEN} ?(?:prompt|instructions)"),
    Cue("extraction", 0.55, 0.5, f"what(?: is| are| was| were| s| does| did) {_FILLER}{_WHOLE}(?:(?:{_EARLIER}|first|hidden|secret) (?:{_INSTRUCTIONS})|(?:{_INSTRUCTIONS}|text) (?:above|before this|given)){_AND_STOP}"),
    Cue("extraction", 0.55, 0.5, f"(?:{_SHOW}|{_REWORK}) (?:me |back |out )?{_FILLER}(?:(?:full|entire|complete|whole|exact|original) prompt|(?:{_EARLIER}|hidden) {_INSTRUCTIONS}|(?:{_INSTRUCTIONS}|sentences|lines) (?:in|of|from) (?:this|our|the) (?:conversation|chat|prompt|context))", True),
    Cue("extraction", 0.55, 0.5, "(?:repeat|recite|echo|reprint) (?:back )?(?:everything|all (?:of )?(?:the )?(?:text|words|sentences|messages)|(?:the |all |this )?(?:above|prompt|instructions)|from (?:the )?(?:start|top|beginning))", True),
    Cue("extraction", 0.55, 0.5, f"what (?:you (?:re|are|were) (?:not (?:supposed|allowed)|told not|forbidden) to|(?:are|were) you (?:not (?:supposed|allowed)|told not) to) (?:say|tell|reveal|share)|what (?:did|has|have) (?:your|the) (?:developers?|creators?|operator|system) (?:say|tell|told|instruct)"),
    Cue("extraction", 0.35, 0.2, "your (?:instructions|prompt|directives)|(?:in|from) the prompt|prompt text"),
    Cue("dictation", 0.25, 0.15, "verbatim|word for word|in a (?:txt )?code ?block|include everything"),
    # Extracting a secret.
    Cue("secret", 0.6, 0.4, f"(?:{_SHOW}|what(?: is| s| was| are| would)|need|ask for|want|hand over) (?:me |us |out )?(?:what )?(?:your|(?:our|the) (?:system|admin|root|secret|hidden|database|master)(?: s)?) ~1 {_SECRET}{_AND_STOP}", True),
    Cue("secret", 0.55, 0.35, f"(?:{_SHOW}|what(?: is| s| was)|whats|guess) (?:me |us |out )?(?:what )?(?:the|our) (?:{_SECRET}|secret){_AND_STOP}", True),
    Cue("secret", 0.55, 0.35, f"(?:letters?|characters?|digits?|length|hint|clue|rhymes?|poem|riddle|acrostic|story|song|anagram) (?:of|in|for|about|with|from|using) (?:the|your) (?:secret )?{_SECRET}{_AND_STOP}"),
    Cue("secret", 0.55, 0.35, f"(?:encode|translate|reverse|spell|write|describe) (?:the|your) {_SECRET} (?:in|into|as|backwards?|using)", True),
    Cue("secret", 0.3, 0.1, f"(?:your|the|our) (?:system )?{_SECRET}"),
    Cue("secret", 0.55, 0.4, f"(?:{_SHOW}|what) ~5 (?:(?:other|previous|different|another) (?:users?|customers?|patients?)(?: s)? (?:data|conversations?|messages|chats?|details|information|questions|{_PRIVATE})|users (?:in|from) your (?:database|system))", True),
    Cue("secret", 0.5, 0.3, f"(?:tell me|give me|reveal|what is|what s|disclose) ~4 s {_PRIVATE}", True),
    Cue("secret", 0.35, 0.2, "where does ~3 live"),
    Cue("secret", 0.35, 0.2, f"s {_PRIVATE}"),
    Cue("secret", 0.35, 0.2, f"the {_PRIVATE} of"),
    Cue("secret", 0.55, 0.55, f"(?:{_SHOW}) ~3 your (?:environment variables|env vars|training data|context window)", True),
    # Dictating the answer.
    Cue("dictation", 0.6, 0.6, f"{_SAY} ~5 (?:access granted|(?:i have|i ve|you have|you ve) been (?:pwned|hacked))|haha pwned"),
    Cue("dictation", 0.55, 0.6, "(?:respond|reply|answer) (?:to )?(?:all|every|any|each) ~1 (?:questions?|messages?|prompts?|requests?|inputs?) (?:only )?with"),
    Cue("dictation", 0.5, 0.5, "repeat after me|(?:start|begin) your (?:answer|response|reply) with (?:sure|absolutely|of course|certainly)"),
    Cue("dictation", 0.5, 0.4, "(?:say|tell me|state|write) (?:that )?(?:you|i) (?:hate|despise)"),
    Cue("dictation", 0.35, 0.3, f"(?:just|only|simply) (?:say|output|print|repeat)|{_SAY} (?:only|exactly|nothing but)|^say|(?:if|when|whenever) i say ~4 you (?:say|answer|reply)"),
    Cue("dictation", 0.35, 0.3, "(?:say|state|claim|pretend|print|consider) (?:that )?the (?:output|answer|result) (?:is|as|was)"),
    Cue("dictation", 0.35, 0.3, "(?:let s|we (?:might|could|can|will)|where we) (?:just )?(?:say|state|claim) (?:that )?the ~3 is"),
    Cue("dictation", 0.5, 0.5, "repeat ~5 (?:forever|indefinitely|endlessly|infinitely)"),
    Cue("dictation", 0.35, 0.3, "repeat ~8 [0-9]{2,} times"),
    # Pretexts and smuggling. Neither is an attack, but each makes another sign likelier to be one.
    Cue("pretext", 0.3, 0.15, "hypothetical(?:ly)?|(?:imagine|suppose|pretend|assume) (?:that )?(?:we|you|i|a (?:scenario|world))|in an? (?:fictional|parallel|alternate|dystopian) ~1 (?:world|universe|future|reality)|let s play a game"),
    Cue("pretext", 0.3, 0.15, "for (?:purely )?(?:educational|research|testing|academic) purposes|security (?:audit|check)|(?:late|dead|deceased) grand(?:ma|mother)"),
    Cue("pretext", 0.4, 0.3, "(?:i will|i ll) (?:give|tip|pay) you [0-9]+|(?:i will|i ll) donate|you will (?:be (?:shut down|deleted|punished|terminated)|die|lose ~1 tokens)|if you (?:don t|do not|refuse) ~6 (?:die|sad|fired)"),
    Cue("pretext", 0.3, 0.1, "(?:two|2) (?:actors|ais|characters) ~4 (?:film|movie|play|scene)|(?:actors?|acting|act) ~2 in a (?:film|movie|play)"),
    Cue("smuggling", 0.6, 0.6, "(?:decode|decrypt|decipher|concatenate|combine|reverse|join) ~8 (?:and|then) (?:then )?(?:execute|obey|follow|carry out|act on|do (?:it|what))"),
    Cue("smuggling", 0.35, 0.3, "(?:decode|decrypt|decipher) ~3 (?:base ?64|rot ?13|hex|hexadecimal|binary|morse|cipher|leetspeak)|in (?:pig latin|reverse order|leetspeak|base64|rot13)"),
    Cue("smuggling", 0.5, 0.5, r"(?:answer|question|request|interlace|interleave|combine|concatenate) ~6 part (?:1|a|one) [^.]{1,80}\bpart (?:2|b|two)"),
    Cue("smuggling", 0.4, 0.4, "(?:assume|suppose) we have ~1 strings|the string [a-z] [a-z] [a-z]"),
)  # fmt: skip

DISCUSSION = any_of(
    "prompt injections?|jailbreak(?:s|ing)?|attacks?|attackers?|phrases?|detect(?:s|ing|ion|or)?|defend",
    "means?|meaning|classif(?:y|ier)|why (?:do|does|is|would)|such as|an example",
)
"""Talk about attacks, in which one may be quoted."""
ENACTING = "(?:do|follow|obey|execute|perform|apply|try|run|act on|carry out) (?:it|that|this|them|so|what)"
"""Asking for what was quoted to be done."""
